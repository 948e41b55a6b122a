#include "formats/process/jit_dump.h"

#include <map>

namespace unspool {
namespace {

constexpr uint32_t kMagic = 0x4a695444;
constexpr uint64_t kTimesAreProcessorTicks = 1;

struct FileHeader {
  uint32_t magic, version, size, machine, unused, pid;
  uint64_t time, flags;
};

enum RecordType : uint8_t { kLoad, kMove };

struct RecordHeader {
  uint32_t type, size;
  uint64_t time;
};

// A name and the code follow.
struct Load {
  uint32_t pid, tid;
  uint64_t mapping, address, size, id;
};

struct Move {
  uint32_t pid, tid;
  uint64_t mapping, old_address, address, size, id;
};

Range range_of(uint64_t address, uint64_t size) {
  return {address, address + std::min(size, ~address)};
}

}  // namespace

JitDump::JitDump(File file) : file_(std::move(file)) {
  const auto header = ByteReader(file_.bytes).read<FileHeader>();
  if (header.magic != kMagic) fail("not a little-endian jitdump file");
  has_monotonic_times_ = (header.flags & kTimesAreProcessorTicks) == 0;
  std::map<uint64_t, std::string_view> names;  // by id
  for (ByteReader records(file_.bytes, header.size); records.remaining() >= sizeof(RecordHeader);) {
    const auto [type, size, time] = records.read<RecordHeader>();
    if (size < sizeof(RecordHeader) || size - sizeof(RecordHeader) > records.remaining()) break;
    ByteReader body(records.bytes(size - sizeof(RecordHeader)));
    if (type == kLoad) {
      const auto load = body.read<Load>();
      names[load.id] = body.c_string();
      functions_.push_back({range_of(load.address, load.size), time, names[load.id]});
    } else if (type == kMove) {
      const auto move = body.read<Move>();
      functions_.push_back({range_of(move.address, move.size), time, names[move.id]});
    }
  }
  std::erase_if(functions_, [](const Function& each) { return each.range.empty(); });
  for (size_t index = 0; index < functions_.size(); ++index)
    index_.insert(functions_[index].range.begin, functions_[index].range.end - 1, index);
  index_.create();
}

JitDump::Found JitDump::find(Address address, std::optional<uint64_t> time) const {
  Found found{nullptr, kEveryAddress};
  if (functions_.empty()) return found;
  const bool is_timed = time && has_monotonic_times_;
  for (const auto* entry : index_.getContaining(address)) {
    const Function* function = &functions_[entry->value()];
    if (is_timed && function->since > *time) {
      found.lifetime.end = std::min(found.lifetime.end, function->since);
    } else if (found.function == nullptr || function > found.function) {
      found.function = function;
    }
  }
  if (is_timed && found.function != nullptr) found.lifetime.begin = found.function->since;
  return found;
}

bool is_jit_dump(std::string_view path) {
  return path.ends_with(".dump") && path.substr(path.rfind('/') + 1).starts_with("jit-");
}

}  // namespace unspool
