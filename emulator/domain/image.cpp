// A Program as the emulator sees it: cut into regions by its entries and known starts, with padding
// that counts for nothing, and with one budget of steps for all its functions.
#include "emulator/domain/image.h"

#include "emulator/decode/decoder.h"

namespace unspool {
namespace {

constexpr uint64_t kSpareSteps = 10'000'000;
// Compiled code takes one or two. The entry points of a video codec share long bodies of assembly.
constexpr uint64_t kStepsPerByte = 1024;

}  // namespace

Image::Image(const Program& from, Range focus)
    : program(from), arch(from.arch()), extents(from.sources()), focus_(focus) {
  allowed_steps_ += kSpareSteps;
  for (const Segment& code : program.code()) allowed_steps_ += kStepsPerByte * code.range.size();
  if (program.code().empty()) return;
  code_hull_ = {program.code().front().range.begin, program.code().back().range.end};
  if (!Value::fits(static_cast<int64_t>(code_hull_.begin * 2)) || code_hull_.begin >> 63 != 0)
    origin_ = code_hull_.begin;
}

void Image::charge(uint64_t steps) const {
  if (steps_.fetch_add(steps, std::memory_order_relaxed) + steps <= allowed_steps_) return;
  fail("its code is so tangled that following it passes the limit of {} steps for each byte",
       kStepsPerByte);
}

void Image::add_function_starts(std::vector<Address> starts) {
  starts_.insert(starts_.end(), starts.begin(), starts.end());
  const auto rest = std::ranges::is_sorted_until(starts_);
  std::ranges::sort(rest, starts_.end());
  std::ranges::inplace_merge(starts_, rest);
  starts_.erase(std::ranges::unique(starts_).begin(), starts_.end());
}

Region Image::region_at(Address address) const {
  const size_t index = extents.first_ending_after(address);
  Region region{{address, address + program.code_at(address).size()}, std::nullopt};
  if (index < extents.size()) {
    const Extent extent = extents[index];
    if (extent.range.contains(address)) region.extent = extent;
    if (region.is_exact()) return {extent.range, extent};
    region.range.end =
        std::min(region.range.end, region.extent ? extent.range.end : extent.range.begin);
  }
  const auto next = std::ranges::upper_bound(starts_, address);
  if (next != starts_.end()) region.range.end = std::min(region.range.end, *next);
  return region;
}

Address Image::past_padding(Address address, Address limit) const {
  // The last nop may straddle the limit: a signal trampoline's FDE starts a byte early.
  constexpr uint64_t kLongestNop = 15;
  const Bytes code = program.code_at(address);
  const uint64_t room = std::max(limit, address) - address;
  return address +
         std::min<uint64_t>(
             room, arch.padding_length(code.first(std::min(code.size(), room + kLongestNop))));
}

bool Image::starts_with_padding(Address address) const {
  constexpr uint64_t kLongestNop = 16;
  return past_padding(address, address + kLongestNop) > address;
}

void Image::join_ranges(std::vector<Range>& ranges) const {
  if (!std::ranges::is_sorted(ranges)) std::ranges::stable_sort(ranges);
  size_t count = 0;
  for (const Range range : ranges) {
    Range* last = count == 0 ? nullptr : &ranges[count - 1];
    if (last != nullptr && (range.begin <= last->end || is_padding({last->end, range.begin}))) {
      last->end = std::max(last->end, range.end);
    } else {
      ranges[count++] = range;
    }
  }
  ranges.resize(count);
}

std::vector<Range> Image::holes_in(Range range, std::span<const Range> known) const {
  std::vector<Range> holes;
  auto next = std::ranges::upper_bound(known, range.begin, {}, &Range::end);
  for (Address at = range.begin; at < range.end;) {
    const Address end = next == known.end() ? range.end : std::clamp(next->begin, at, range.end);
    const Address begin = at < end ? past_padding(at, end) : end;
    if (begin < end) holes.push_back({begin, end});
    at = next == known.end() ? range.end : (next++)->end;
  }
  return holes;
}

bool Image::is_unreachable_label(Address address) const {
  return std::ranges::any_of(program.sources(), [&](const RowSource* source) {
    return std::ranges::binary_search(source->empty_entries(), address);
  });
}

bool Image::follows_c_abi(Address address) const {
  return std::ranges::none_of(program.sources(), [&](const RowSource* source) {
    // The gaps between its entries are Go's too.
    const std::vector<Entry>& entries = source->entries();
    return !source->follows_c_abi() && !entries.empty() &&
           Range{entries.front().range.begin, entries.back().range.end}.contains(address);
  });
}

std::vector<Address> Image::find_pointers_into(Range range) const {
  std::vector<Address> pointers;
  for (const Relocation& relocation : program.relocations()) {
    if (range.contains(relocation.target) && relocation.target != 0 && is_code(relocation.target))
      pointers.push_back(relocation.target);
  }
  // Without relocations, any word of data that looks like one may be a pointer.
  for (const Segment& segment : program.segments()) {
    if (program.position_independent()) break;
    const uint64_t misalignment = -segment.range.begin % arch.word_size;
    ByteReader reader(segment.bytes, std::min(misalignment, segment.range.size()));
    while (reader.remaining() >= arch.word_size) {
      const Address place = segment.range.begin + reader.offset();
      const Address word = arch.word_size == 8 ? reader.u64() : reader.u32();
      if (word - range.begin < range.size() && is_code(word) && !is_code(place))
        pointers.push_back(word);
    }
  }
  std::ranges::sort(pointers);
  pointers.erase(std::ranges::unique(pointers).begin(), pointers.end());
  return pointers;
}

std::span<const Address> Image::pointers_into(Range range) const {
  const bool is_in_focus = range.clipped_to(focus_) == range;
  Pointers& pointers = is_in_focus ? pointers_into_focus_ : all_pointers_;
  std::call_once(pointers.found, [&] {
    pointers.sorted = find_pointers_into(is_in_focus ? focus_ : kEveryAddress);
  });
  return {std::ranges::lower_bound(pointers.sorted, range.begin),
          std::ranges::lower_bound(pointers.sorted, range.end)};
}

}  // namespace unspool
