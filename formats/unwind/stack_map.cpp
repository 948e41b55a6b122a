// A linked file's section is the blobs of its objects, end to end. LLVM's own parser reads only the
// first. A blob is a header, functions, a pool of constants, then the records of each function.
#include "formats/unwind/stack_map.h"

#include <set>

#include "arch/dwarf_names.h"

namespace unspool {
namespace {

using Kind = MapValue::Kind;
using Values = std::span<const MapValue>;

constexpr unsigned kWord = 8;

struct RawHeader {
  uint8_t version;
  std::array<uint8_t, 3> reserved;
  uint32_t function_count;
  uint32_t constant_count;
  uint32_t record_count;
};

struct RawFunction {
  uint64_t address;
  uint64_t frame_size;
  uint64_t record_count;
};

struct RawRecord {
  uint64_t id;
  uint32_t offset;
  uint16_t reserved;
  uint16_t location_count;
};

struct RawLocation {
  enum Type : uint8_t { in_register = 1, direct, indirect, constant, constant_index };
  uint8_t type;
  uint8_t reserved;
  uint16_t size;
  uint16_t dwarf;
  uint16_t more_reserved;
  int32_t offset;
};

struct RawLiveOut {
  uint16_t dwarf;
  uint8_t reserved;
  uint8_t size;
};

MapValue value_of(const RawLocation& raw, Bytes pool) {
  switch (raw.type) {
    case RawLocation::in_register: return {Kind::in_register, raw.dwarf, raw.size, 0};
    case RawLocation::direct: return {Kind::sum, raw.dwarf, raw.size, raw.offset};
    case RawLocation::indirect: return {Kind::in_memory, raw.dwarf, raw.size, raw.offset};
    case RawLocation::constant: return {Kind::constant, 0, raw.size, raw.offset};
    case RawLocation::constant_index: break;
    default: fail("a location has the unknown type {}", raw.type);
  }
  const uint64_t index = static_cast<uint32_t>(raw.offset);
  if (index >= pool.size() / kWord)
    fail("a location names constant {} of a pool of {}", index, pool.size() / kWord);
  return {Kind::constant, 0, raw.size, ByteReader(pool, index * kWord).read<int64_t>()};
}

struct Statepoint {
  Values deopt;
  Values pairs;
  Values allocas;
};

// Nothing marks a statepoint but its shape: the calling convention, flags and the number of deopt
// values, then those values, pairs of a base and a derived pointer, and allocas.
std::optional<Statepoint> as_statepoint(Values values) {
  constexpr uint64_t kLastConvention = 1023;
  constexpr uint64_t kAllFlags = 3;
  const auto is_constant_up_to = [&](size_t index, uint64_t most) {
    return values[index].kind == Kind::constant &&
           static_cast<uint64_t>(values[index].number) <= most;
  };
  if (values.size() < 3 || !is_constant_up_to(0, kLastConvention) ||
      !is_constant_up_to(1, kAllFlags) || !is_constant_up_to(2, values.size() - 3))
    return std::nullopt;
  const Values roots = values.subspan(3 + values[2].number);
  size_t paired = roots.size();
  while (paired > 0 && roots[paired - 1].kind == Kind::sum) --paired;
  paired += paired % 2;
  if (paired > roots.size()) return std::nullopt;
  return Statepoint{values.subspan(3, values[2].number), roots.first(paired),
                    roots.subspan(paired)};
}

unsigned lanes_of(const MapValue& value) {
  return value.kind == Kind::in_memory && value.size > kWord ? value.size / kWord : 1;
}

// A scalar base serves every lane of a vector.
MapValue lane_of(const MapValue& value, unsigned lane) {
  const unsigned lanes = lanes_of(value);
  if (lanes == 1) return value;
  return {value.kind, value.dwarf, kWord, value.number + kWord * std::min(lane, lanes - 1)};
}

class SectionReader {
 public:
  SectionReader(const Program& program, const Segment& section, StackMap& map)
      : program_(program),
        section_(section),
        map_(map),
        reader_(section.bytes),
        lanes_left_(section.bytes.size() / 2 + (1 << 16)) {}

  void read() {
    while (!reader_.done()) {
      const size_t start = reader_.offset();
      // A linker script may align the blobs further apart.
      if (ByteReader(reader_).u64() == 0) {
        reader_.skip(kWord);
      } else {
        in_context(fmt::format("the blob at offset {:#x}", start), [&] { read_blob(); });
      }
    }
  }

 private:
  void read_blob() {
    const auto header = reader_.read<RawHeader>();
    if (header.version != 3) fail("it has version {}, and only 3 is known", header.version);
    Address place = section_.range.begin + reader_.offset();
    ByteReader functions(reader_.bytes(uint64_t{header.function_count} * sizeof(RawFunction)));
    const Bytes pool = reader_.bytes(uint64_t{header.constant_count} * kWord);
    uint64_t records_left = header.record_count;
    for (; !functions.done(); place += sizeof(RawFunction)) {
      auto function = functions.read<RawFunction>();
      if (const Relocation* relocation = program_.relocation_at(place))
        function.address = relocation->target;
      if (__builtin_sub_overflow(records_left, function.record_count, &records_left))
        fail("its functions have more than its {} records", header.record_count);
      read_function(function, pool);
    }
    if (records_left != 0)
      fail("its functions have fewer than its {} records", header.record_count);
  }

  void read_function(const RawFunction& function, Bytes pool) {
    const Segment* code = find_containing(program_.code(), function.address);
    if (code == nullptr) fail("the function at {:#x} is not in the file's code", function.address);
    std::optional<uint32_t> last_offset;
    for (uint64_t i = 0; i < function.record_count; ++i) {
      const auto raw = reader_.read<RawRecord>();
      if (raw.offset > code->range.end - function.address)
        fail("a record of the function at {:#x} lies past the file's code", function.address);
      read_values(raw.location_count, pool);
      MapRecord& record = map_.records.emplace_back(function.address + raw.offset, function.address,
                                                    raw.id, function.frame_size);
      // Only the first record at an address can be that of the call before it.
      const bool may_be_statepoint = live_outs_.empty() && raw.offset != last_offset;
      fill(record, may_be_statepoint ? as_statepoint(values_) : std::nullopt);
      last_offset = raw.offset;
    }
  }

  void read_values(unsigned count, Bytes pool) {
    values_.clear();
    while (count-- > 0) values_.push_back(value_of(reader_.read<RawLocation>(), pool));
    reader_.skip(-reader_.offset() % kWord + sizeof(uint16_t));
    live_outs_.clear();
    for (count = reader_.u16(); count > 0; --count) {
      const auto raw = reader_.read<RawLiveOut>();
      live_outs_.push_back({Kind::in_register, raw.dwarf, raw.size, 0});
    }
    reader_.skip(-reader_.offset() % kWord);
  }

  void fill(MapRecord& record, const std::optional<Statepoint>& statepoint) {
    roots_.clear();
    if (statepoint) {
      record.is_statepoint = true;
      record.convention = values_[0].number;
      for (size_t i = 0; i < statepoint->pairs.size(); i += 2)
        add_pair(statepoint->pairs[i], statepoint->pairs[i + 1]);
      for (const MapValue& alloca : statepoint->allocas) roots_.push_back({alloca, alloca});
    }
    record.roots = map_.root_sets.intern(roots_);
    record.values = map_.lists.intern(statepoint ? statepoint->deopt : values_);
    record.live_outs = map_.lists.intern(live_outs_);
  }

  void add_pair(const MapValue& base, const MapValue& derived) {
    const unsigned lanes = std::max(lanes_of(base), lanes_of(derived));
    if (__builtin_sub_overflow(lanes_left_, lanes, &lanes_left_))
      fail("its vectors pass the limit of one root for every two bytes of the section");
    for (unsigned lane = 0; lane < lanes; ++lane)
      roots_.push_back({lane_of(base, lane), lane_of(derived, lane)});
  }

  const Program& program_;
  const Segment& section_;
  StackMap& map_;
  ByteReader reader_;
  size_t lanes_left_;
  std::vector<MapValue> values_;
  std::vector<MapValue> live_outs_;
  std::vector<MapRoot> roots_;
};

// An inline function is in many objects, and the records of each name the copy that was kept.
void sort_and_drop_repeats(std::vector<MapRecord>& records) {
  const auto key = [](const MapRecord& each) {
    return std::pair(each.address, !each.is_statepoint);
  };
  if (!std::ranges::is_sorted(records, {}, key)) std::ranges::stable_sort(records, {}, key);
  std::set<MapRecord> seen;
  size_t kept = 0;
  for (size_t i = 0; i < records.size(); ++i) {
    const bool is_alone = (kept == 0 || records[kept - 1].address != records[i].address) &&
                          (i + 1 == records.size() || records[i + 1].address != records[i].address);
    if (is_alone || seen.insert(records[i]).second) records[kept++] = records[i];
  }
  records.resize(kept);
}

}  // namespace

StackMap read_stack_map(const Program& program) {
  StackMap map;
  uint64_t size = 0;
  for (const Segment& section : program.stack_map_sections()) {
    if (program.arch().word_size != kWord) fail("stack maps are read only from 64-bit files");
    size += section.bytes.size();
    in_context("damaged stack map", [&] {
      if (size > program.file().bytes.size()) fail("its sections overlap");
      SectionReader(program, section, map).read();
    });
  }
  sort_and_drop_repeats(map.records);
  return map;
}

std::string to_string(const Arch& arch, const MapValue& value) {
  if (value.kind == Kind::constant) return std::to_string(value.number);
  std::string name = dwarf_register_name(arch, value.dwarf);
  if (value.kind == Kind::in_register) return name;
  const std::string sum = fmt::format("{}{:+}", name, value.number);
  return value.kind == Kind::sum ? sum : "[" + sum + "]";
}

}  // namespace unspool
