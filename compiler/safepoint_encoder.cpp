// docs/format.md describes what is written here.
#include <llvm/ADT/DenseMap.h>
#include <llvm/Support/LEB128.h>

#include "compiler/safepoint_table.h"

namespace unspool {
namespace {

using Buffer = std::vector<uint8_t>;
using Kind = MapValue::Kind;

static_assert(std::to_underlying(Kind::sum) == UWT_SUM &&
              std::to_underlying(Kind::in_memory) == UWT_IN_MEMORY &&
              std::to_underlying(Kind::constant) == UWT_CONSTANT);

void put(Buffer& buffer, Bytes bytes) { buffer.insert(buffer.end(), bytes.begin(), bytes.end()); }

template <class T>
void put_fixed(Buffer& buffer, const T& item) {
  put(buffer, bytes_of(std::span(&item, 1)));
}

void put_unsigned(Buffer& buffer, uint64_t number) {
  std::array<uint8_t, 10> bytes;
  put(buffer, {bytes.data(), llvm::encodeULEB128(number, bytes.data())});
}

void put_signed(Buffer& buffer, uint64_t number) {
  std::array<uint8_t, 10> bytes;
  put(buffer, {bytes.data(), llvm::encodeSLEB128(static_cast<int64_t>(number), bytes.data())});
}

void put_value(Buffer& buffer, const Arch& arch, const MapValue& value, unsigned tag = 0) {
  const bool has_register =
      value.kind != Kind::constant && value.dwarf != arch.registers[kSp].dwarf;
  constexpr unsigned kWord = 8;  // in the format, whatever the architecture
  const bool in_words = value.number % kWord == 0;
  buffer.push_back(tag | std::to_underlying(value.kind) | (has_register ? UWT_HAS_REGISTER : 0) |
                   (value.size != kWord ? UWT_HAS_SIZE : 0) | (in_words ? UWT_IN_WORDS : 0));
  if (has_register) put_unsigned(buffer, value.dwarf);
  if (value.size != kWord) put_unsigned(buffer, value.size);
  put_signed(buffer, in_words ? value.number / kWord : value.number);
}

// Hands each slot of a root set its one turn. LLVM names a base again for each derived pointer, and
// one that is dead but for them in no pair of its own.
class Turns {
 public:
  explicit Turns(std::span<const MapRoot> roots) {
    for (const MapRoot& root : roots) {
      if (!moves_with_base(root)) continue;
      uses_[slot_of(root.base)].is_base = true;
      uses_[slot_of(root.derived)].is_derived = true;
    }
  }

  uwt_turn of_base(const MapRoot& root) {
    if (root.base.kind == Kind::constant) return UWT_NEVER;
    Use& use = uses_[slot_of(root.base)];
    return use.is_derived || std::exchange(use.had_turn, true) ? UWT_NEVER : UWT_BASE;
  }

  uwt_turn of_derived(const MapRoot& root) {
    if (!moves_with_base(root)) return UWT_NEVER;
    Use& use = uses_[slot_of(root.derived)];
    if (std::exchange(use.had_turn, true)) return UWT_NEVER;
    return use.is_base ? UWT_DERIVED_BASE : UWT_DERIVED;
  }

 private:
  struct Use {
    bool is_base = false;
    bool is_derived = false;
    bool had_turn = false;
  };
  using Slot = std::pair<unsigned, int64_t>;

  static Slot slot_of(const MapValue& value) {
    return {value.dwarf * 2 + (value.kind == Kind::in_register ? 1 : 0), value.number};
  }

  // Constants and allocas stay where they are, and so does what is derived from them.
  static bool moves_with_base(const MapRoot& root) {
    const auto is_stored = [](const MapValue& value) {
      return value.kind == Kind::in_register || value.kind == Kind::in_memory;
    };
    return is_stored(root.base) && is_stored(root.derived) &&
           slot_of(root.base) != slot_of(root.derived);
  }

  llvm::SmallDenseMap<Slot, Use, 32> uses_;
};

void put_root_sets(const Arch& arch, const StackMap& map, SafepointSections& sections) {
  Buffer& buffer = sections[UWT_ROOTS];
  put_fixed<uint32_t>(sections[UWT_ROOT_STARTS], 0);
  for (uint32_t set = 0; set < map.root_sets.size(); ++set) {
    Turns turns(map.root_sets[set]);
    put_unsigned(buffer, map.root_sets[set].size());
    for (const MapRoot& root : map.root_sets[set]) {
      const unsigned has_derived = root.base != root.derived ? UWT_HAS_DERIVED : 0;
      put_value(buffer, arch, root.base, turns.of_base(root) << UWT_TURN_SHIFT | has_derived);
      if (has_derived != 0)
        put_value(buffer, arch, root.derived, turns.of_derived(root) << UWT_TURN_SHIFT);
    }
    put_fixed<uint32_t>(sections[UWT_ROOT_STARTS], buffer.size());
  }
}

// Pages hold a handful of records each, however dense the code's safepoints are.
unsigned choose_page_shift(std::span<const MapRecord> records) {
  constexpr uint64_t kMostRecordsInMeanPage = 8;
  constexpr unsigned kMaxShift = 16;
  uint64_t extent = 0;
  for (size_t i = 1; i < records.size(); ++i)
    extent += std::min<uint64_t>(records[i].address - records[i - 1].address, 1 << kMaxShift);
  const uint64_t page = extent * kMostRecordsInMeanPage / records.size();
  return std::min<unsigned>(std::bit_width(page / 2), kMaxShift);
}

void put_index(const StackMap& map, SafepointSections& sections) {
  constexpr uint64_t kMaxEmptyPages = 64;
  const uwt_safepoint_header header{
      static_cast<uint8_t>(choose_page_shift(map.records)),
      static_cast<uint8_t>(map.root_sets.size() <= UINT16_MAX ? 2 : 4)};
  std::vector<uwt_span> spans;
  std::vector<uint32_t> pages;
  std::vector<uint16_t> keys;
  uint64_t next_page = 0;
  for (const MapRecord& record : map.records) {
    const uint64_t page = record.address >> header.page_shift;
    if (spans.empty() || page > next_page + kMaxEmptyPages) {
      spans.push_back({page << header.page_shift, static_cast<uint32_t>(pages.size()), 0});
      next_page = page;
    }
    for (; next_page <= page; ++next_page, ++spans.back().page_count) pages.push_back(keys.size());
    keys.push_back(low_bits(record.address, header.page_shift));
    const uint32_t set = record.is_statepoint ? record.roots + 1 : 0;
    put(sections[UWT_SAFEPOINT_SETS], bytes_of(std::span(&set, 1)).first(header.set_size));
  }
  pages.push_back(keys.size());
  put_fixed(sections[UWT_SAFEPOINTS], header);
  put(sections[UWT_SAFEPOINT_SPANS], bytes_of(spans));
  put(sections[UWT_SAFEPOINT_PAGES], bytes_of(pages));
  put(sections[UWT_SAFEPOINT_KEYS], bytes_of(keys));
}

void put_details(const Arch& arch, const StackMap& map, Buffer& buffer) {
  put_unsigned(buffer, map.lists.size());
  for (uint32_t list = 0; list < map.lists.size(); ++list) {
    put_unsigned(buffer, map.lists[list].size());
    for (const MapValue& value : map.lists[list]) put_value(buffer, arch, value);
  }
  RecordDetails last{};
  for (const MapRecord& record : map.records) {
    const RecordDetails details = details_of(record);
    const size_t mask = buffer.size();
    buffer.push_back(0);
    for (size_t field = 0; field < details.size(); ++field) {
      if (details[field] == last[field]) continue;
      buffer[mask] |= 1 << field;
      put_signed(buffer, details[field] - last[field]);
    }
    last = details;
  }
}

}  // namespace

SafepointSections encode_safepoints(const Arch& arch, const StackMap& map) {
  SafepointSections sections;
  if (map.records.empty()) return sections;
  put_index(map, sections);
  put_root_sets(arch, map, sections);
  put_details(arch, map, sections[UWT_RECORD_DETAILS]);
  return sections;
}

}  // namespace unspool
