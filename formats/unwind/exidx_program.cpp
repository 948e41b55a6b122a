#include "formats/unwind/exidx_program.h"

namespace unspool {
namespace {

constexpr uint32_t kCompactModel = 0x80000000;
constexpr unsigned kDwarfSp = 13, kDwarfLr = 14, kDwarfD0 = 256;

// The instructions undo a prologue: they move a virtual stack pointer and pop registers from it.
// Running them with symbols for the registers gives a row.
class Unwinder {
 public:
  explicit Unwinder(const Arch& arch) : arch_(arch), row_(arch.entry_row()) {}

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

}  // namespace

std::optional<Row> ExidxProgram::run(const Arch& arch) const {
  return Unwinder(arch).run({instructions.data(), instructions.size()});
}

Address exidx_program_address(Address entry, uint32_t second_word) {
  return (second_word & kCompactModel) != 0 ? entry + 4 : prel31(entry + 4, second_word);
}

ExidxProgram read_exidx_program(Address start, Bytes bytes) {
  ByteReader reader(bytes);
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
  ExidxProgram program;
  for (;; word = reader.u32(), bytes_in_word = 4) {
    while (bytes_in_word-- > 0) program.instructions.push_back(word >> (bytes_in_word * 8));
    if (more_words-- == 0) break;
  }
  if (has_personality) program.lsda = start + reader.offset();
  return program;
}

}  // namespace unspool
