// The file is 64-bit words: a checksum; a count of verdicts, each a key and a Verdict; and then
// patches, each a key, two counted lists of ranges, and a counted sidecar that is padded to a whole
// word. It is only a cache, so one that is damaged or lost costs time and nothing else.
#include "walker/tables/repair_cache.h"

#include <filesystem>

#include "base/hash.h"
#include "compiler/store.h"

namespace unspool {
namespace {

std::vector<Range> read_ranges(ByteReader& reader) {
  std::vector<Range> ranges;
  for (uint64_t count = reader.u64(); count > 0; --count) ranges.push_back(reader.read<Range>());
  return ranges;
}

template <class Items>
void append_counted(std::vector<uint64_t>& words, const Items& items) {
  const Bytes bytes = bytes_of(items);
  words.push_back(items.size());
  const size_t start = words.size();
  words.resize(start + (bytes.size() + 7) / 8);
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(words.data() + start));
}

}  // namespace

RepairCache::RepairCache(const Binary& binary, const std::string& store) : elf_(binary.elf()) {
  if (store.empty()) return;
  // Any symbol may lead a repair to more code.
  const uint64_t recipe = recipe_for(binary, {}) + binary.symbols().size();
  path_ = std::filesystem::path(store) / "repairs" / name_in_store(identity_of(binary), recipe);
  try {
    load(map_file(path_).bytes);
  } catch (const Error&) {
    verdicts_.clear();
    patches_.clear();
  }
}

void RepairCache::load(Bytes bytes) {
  ByteReader reader(bytes);
  const uint64_t checksum = reader.u64();
  if (checksum != hash_bytes(bytes.subspan(reader.offset()))) return;
  for (uint64_t count = reader.u64(); count > 0; --count) {
    Verdict& verdict = verdicts_[reader.u64()];
    verdict = static_cast<Verdict>(reader.u64());
  }
  while (!reader.done()) {
    Patch& patch = patches_[reader.u64()];
    patch = {read_ranges(reader), read_ranges(reader)};
    const Bytes table = reader.bytes(reader.u64());
    reader.skip(-table.size() % sizeof(uint64_t));
    if (!patch.repaired.empty()) patch.sidecar.emplace(std::vector(table.begin(), table.end()));
  }
}

void RepairCache::save() const {
  if (path_.empty() || !has_grown_) return;
  std::vector<uint64_t> words{0, verdicts_.size()};
  for (const auto& [key, verdict] : verdicts_)
    words.insert(words.end(), {key, std::to_underlying(verdict)});
  for (const auto& [key, patch] : patches_) {
    words.push_back(key);
    append_counted(words, patch.repaired);
    append_counted(words, patch.wrong);
    append_counted(words, patch.sidecar ? patch.sidecar->bytes() : Bytes());
  }
  words[0] = hash_bytes(bytes_of(words).subspan(sizeof(uint64_t)));
  write_into_store(path_, bytes_of(words));
}

uint64_t RepairCache::key_of(Range range) const {
  uint64_t key = hash_bytes(bytes_of(std::array{range}));
  if (path_.empty()) return key;
  for (auto code = first_ending_after(elf_.code(), range.begin);
       code != elf_.code().end() && code->range.begin < range.end; ++code) {
    const Range part = range.clipped_to(code->range);
    key = hash_bytes(code->bytes.subspan(part.begin - code->range.begin, part.size()), key);
  }
  return key;
}

std::optional<Verdict> RepairCache::verdict(Range function) const {
  const auto found = verdicts_.find(key_of(function));
  return found == verdicts_.end() ? std::nullopt : std::optional(found->second);
}

void RepairCache::add_verdict(Range function, Verdict verdict) {
  verdicts_[key_of(function)] = verdict;
  has_grown_ = true;
}

const Patch* RepairCache::patch(Range scope) const {
  const auto found = patches_.find(key_of(scope));
  return found == patches_.end() ? nullptr : &found->second;
}

const Patch& RepairCache::add_patch(Range scope, Patch patch) {
  has_grown_ = true;
  return patches_[key_of(scope)] = std::move(patch);
}

}  // namespace unspool
