#include "formats/unwind/exidx.h"

#include <elf.h>
#include <llvm/ADT/SmallVector.h>

namespace unspool {
namespace {

constexpr uint32_t kCantUnwind = 1;
constexpr uint32_t kCompactModel = 0x80000000;
constexpr size_t kEntrySize = 8;
constexpr unsigned kDwarfSp = 13, kDwarfLr = 14, kDwarfD0 = 256;

Address prel31(Address place, uint32_t word) {
  return static_cast<uint32_t>(place + sign_extend(word, 31));
}

struct Description {
  llvm::SmallVector<uint8_t, 16> instructions;
  std::optional<Address> lsda;
};

// The instructions undo a prologue: they move a virtual stack pointer and pop registers from it.
// Running them with symbols for the registers gives a row.
class Unwinder {
 public:
  explicit Unwinder(const Arch& arch) : arch_(arch), row_(arch.entry_row()) {}

  // Nothing if the instructions refuse to unwind.
  std::optional<Row> run(Bytes instructions) {
    for (ByteReader reader(instructions); !reader.done();) {
      const uint8_t op = reader.u8();
      if (op == 0xb0) break;
      if (op == 0x80 && ByteReader(reader).u8() == 0) return std::nullopt;
      step(op, reader);
    }
    return finish();
  }

 private:
  void step(uint8_t op, ByteReader& reader) {
    if (op < 0x40) return move((op << 2) + 4);
    if (op < 0x80) return move(-((op & 0x3f) << 2) - 4);
    if (op < 0x90) return pop((op & 0xf) << 12 | reader.u8() << 4);
    if (op < 0xa0 && op != 0x9d && op != 0x9f) return set_sp(value_of(op & 0xf));
    if (op >= 0xa0 && op < 0xb0) return pop(((2 << (op & 7)) - 1) << 4 | (op & 8) << 11);
    if (op >= 0xb8 && op < 0xc0) return pop_doubles(0x80 | (op & 7), 4);
    if (op >= 0xc0 && op < 0xc6) return move(((op & 7) + 1) * 8);
    if (op >= 0xd0 && op < 0xd8) return pop_doubles(0x80 | (op & 7), 0);
    switch (op) {
      case 0xb1: return pop(low_nibble(reader.u8()));
      case 0xb2: return move(0x204 + static_cast<int64_t>(low_bits(reader.uleb(), 32) << 2));
      case 0xb3: return pop_doubles(reader.u8(), 4);
      case 0xb4: return move(4);  // an authentication code
      case 0xb5: return;
      case 0xc6: return move(((reader.u8() & 0xf) + 1) * 8);
      case 0xc7: return move(std::popcount(low_nibble(reader.u8())) * 4);
      case 0xc8: return move(((reader.u8() & 0xf) + 1) * 8);  // d16 and up are not callee-saved
      case 0xc9: return pop_doubles(reader.u8(), 0);
      default: fail("reserved instruction {:#04x}", op);
    }
  }

  static unsigned low_nibble(uint8_t mask) {
    if (mask == 0 || mask > 0xf) fail("reserved register mask {:#04x}", mask);
    return mask;
  }

  Location value_of(unsigned number) const {
    const Register reg = arch_.from_dwarf(number).value_or(kSp);
    if (number == kDwarfLr) return row_.ra;
    return row_.moved().contains(reg) ? row_[reg] : Location::value(reg);
  }

  void set_sp(const Location& value) { sp_ = value; }

  void move(int64_t bytes) {
    if (sp_.kind == Location::Kind::value) {
      sp_ = Location::value(sp_.base, sp_.offset + bytes);
    } else if (sp_.kind == Location::Kind::memory) {
      sp_ = Location::memory(sp_.base, sp_.offset, sp_.addend + bytes);
    }
  }

  // After a new stack pointer was loaded, slots are known by their distance from that value.
  Location pop_slot(unsigned size) {
    Location slot = sp_;
    if (sp_.kind == Location::Kind::value) slot = Location::memory(sp_.base, sp_.offset);
    if (sp_.kind == Location::Kind::memory) slot = Location::memory(kCfa, sp_.addend);
    move(size);
    return slot;
  }

  void pop(unsigned mask) {
    std::optional<Location> popped_sp;
    row_.signal_frame |= mask == 0xfff0;
    for (unsigned number = 0; number < 16; ++number) {
      if ((mask >> number & 1) == 0) continue;
      const Location slot = pop_slot(4);
      const Register reg = arch_.from_dwarf(number).value_or(kPc);
      if (number == kDwarfSp) {
        popped_sp = slot.base == kCfa ? Location::opaque(Unsupported::expression) : slot;
      } else if (reg == kPc) {
        popped_pc_ = slot;
      } else if (number == kDwarfLr) {
        row_.ra = slot;
      } else {
        row_.set(reg, slot);
      }
    }
    if (popped_sp) set_sp(*popped_sp);
  }

  // `operand` has the first register in its high half, and how many more in its low half.
  void pop_doubles(uint8_t operand, unsigned extra_bytes) {
    for (unsigned i = 0; i <= (operand & 0xfU); ++i) {
      const Location slot = pop_slot(8);
      if (const auto reg = arch_.from_dwarf(kDwarfD0 + (operand >> 4) + i)) row_.set(*reg, slot);
    }
    move(extra_bytes);
  }

  Location relative_to_cfa(const Location& slot) const {
    if (slot.kind != Location::Kind::memory) return slot;
    if (slot.base == kCfa) return Location::memory(kCfa, int64_t{slot.offset} - sp_.addend);
    if (sp_.kind != Location::Kind::value || slot.base != sp_.base) return slot;
    return Location::memory(kCfa, int64_t{slot.offset} - sp_.offset);
  }

  Row finish() {
    if (popped_pc_) {
      row_.set(arch_.from_dwarf(kDwarfLr).value_or(kSp), row_.ra);
      row_.ra = *popped_pc_;
    }
    row_.cfa = sp_;
    row_.ra = relative_to_cfa(row_.ra);
    for (const Register reg : row_.moved()) row_.set(reg, relative_to_cfa(row_[reg]));
    row_.source = Source::exidx;
    row_.calls_only = !row_.signal_frame;
    return row_;
  }

  const Arch& arch_;
  Row row_;
  Location sp_ = Location::value(kSp);
  std::optional<Location> popped_pc_;
};

class Exidx final : public RowSource {
 public:
  Exidx(const ElfFile& elf, Address address, Bytes table)
      : RowSource(Source::exidx), elf_(elf), address_(address), table_(table) {
    // Half of the information is in .ARM.extab, which may have no section header.
    contents_ = find_containing(elf.loaded_segments(), address)->bytes;
    std::vector<Entry> all;
    for (uint64_t offset = 0; offset + kEntrySize <= table.size(); offset += kEntrySize) {
      const Address begin = prel31(address + offset, ByteReader(table, offset).u32()) & ~1U;
      all.push_back({{begin, kEveryAddress.end}, offset});
    }
    std::ranges::stable_sort(all, {}, [](const Entry& entry) { return entry.range.begin; });
    for (auto entry = all.begin(); entry != all.end(); ++entry) {
      if (entry + 1 != all.end()) entry->range.end = entry[1].range.begin;
      const Segment* code = find_containing(elf.code(), entry->range.begin);
      if (code == nullptr || entry->range.empty() || refuses(*entry)) continue;
      entries_.push_back({entry->range.clipped_to(code->range), entry->offset});
    }
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    if (const auto row = row_of(entry)) sink(entry.range, *row);
  }

  std::optional<Address> find_lsda(const Entry& entry) const override {
    return describe(entry).lsda;
  }

 private:
  std::optional<Row> row_of(const Entry& entry) const {
    return Unwinder(elf_.arch()).run(bytes_of(describe(entry).instructions));
  }

  bool refuses(const Entry& entry) const try {
    return ByteReader(table_, entry.offset + 4).u32() == kCantUnwind || !row_of(entry);
  } catch (const Error&) {
    return false;  // reported when its rows are read
  }

  Description describe(const Entry& entry) const {
    Address start = address_ + entry.offset + 4;
    const uint32_t link = ByteReader(table_, entry.offset + 4).u32();
    if ((link & kCompactModel) == 0) start = prel31(start, link);
    ByteReader reader(elf_.bytes_at(start));

    uint32_t word = reader.u32();
    const bool has_personality = (word & kCompactModel) == 0;
    unsigned bytes_in_word = 3;
    unsigned more_words = 0;
    if (has_personality) {
      // The format is the routine's own, but those of gcc, clang and Rust all use this one.
      word = reader.u32();
      more_words = word >> 24;
    } else if (word >> 24 == 0x81 || word >> 24 == 0x82) {
      bytes_in_word = 2;
      more_words = word >> 16 & 0xff;
    } else if (word >> 24 != 0x80) {
      fail("reserved personality index {}", word >> 24 & 0x7f);
    }
    Description description;
    for (;; word = reader.u32(), bytes_in_word = 4) {
      while (bytes_in_word-- > 0) description.instructions.push_back(word >> (bytes_in_word * 8));
      if (more_words-- == 0) break;
    }
    if (has_personality) description.lsda = start + reader.offset();
    return description;
  }

  const ElfFile& elf_;
  Address address_;
  Bytes table_;
};

}  // namespace

std::unique_ptr<RowSource> read_exidx(const ElfFile& elf) {
  // The number of this segment type means other things on other machines.
  const Segment* table = elf.arch().has_thumb ? elf.find_segment(PT_ARM_EXIDX) : nullptr;
  if (table == nullptr || elf.bytes_at(table->range.begin).empty()) return nullptr;
  if (!elf.sections().empty() &&
      std::ranges::count(elf.sections(), SHT_ARM_EXIDX, &Section::type) == 0) {
    return nullptr;
  }
  return std::make_unique<Exidx>(elf, table->range.begin, table->bytes);
}

}  // namespace unspool
