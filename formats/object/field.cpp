#include "formats/object/field.h"

#include <llvm/Support/LEB128.h>

namespace unspool {
namespace {

// What tells `bl` from `blx` is in the last byte of each.
constexpr size_t kOpcodeByte = 3;
constexpr uint8_t kArmBl = 0xeb;
constexpr uint8_t kArmBlx = 0xfa;  // with bit 1 of the displacement in bit 0
constexpr uint8_t kThumbBlBit = 0x10;

uint64_t twist_thumb_branch(uint64_t value) {
  constexpr uint64_t kSign = 1 << 24;
  constexpr uint64_t kInverted = 3 << 22;
  return (value & kSign) != 0 ? value : value ^ kInverted;
}

uint64_t word_at(Bytes place, size_t size) {
  uint64_t word = 0;
  std::memcpy(&word, slice(place, 0, size).data(), size);
  return word;
}

}  // namespace

unsigned Field::width() const {
  unsigned bits = 1;
  for (const Run run : runs) bits = std::max<unsigned>(bits, run.from + run.count);
  return bits;
}

int64_t Field::read(Bytes place) const {
  if (twist == Twist::uleb128) return static_cast<int64_t>(ByteReader(place).uleb());
  const uint64_t word = word_at(place, size);
  uint64_t value = 0;
  for (const Run run : runs) value |= low_bits(word >> run.to, run.count) << run.from;
  return sign_extend(twist == Twist::thumb_branch ? twist_thumb_branch(value) : value, width());
}

void Field::write(std::span<uint8_t> place, uint64_t value) const {
  switch (twist) {
    case Twist::none: break;
    case Twist::high_half: value >>= 16; break;
    case Twist::rounded: value += (value & 0x800) << 1; break;
    case Twist::thumb_branch: value = twist_thumb_branch(value); break;
    case Twist::uleb128: {
      ByteReader reader(place);
      reader.uleb();
      const unsigned length = reader.offset();
      llvm::encodeULEB128(low_bits(value, length * 7), place.data(), length);
      return;
    }
  }
  uint64_t word = word_at(place, size);
  for (const Run run : runs) {
    const uint64_t mask = low_bits(~uint64_t{0}, run.count) << run.to;
    word = (word & ~mask) | (value >> run.from << run.to & mask);
  }
  std::memcpy(place.data(), &word, size);
}

bool call_exchanges(Bytes call, Mode mode) {
  const uint8_t opcode = ByteReader(call, kOpcodeByte).u8();
  return mode == Mode::standard ? (opcode & ~1) == kArmBlx : (opcode & kThumbBlBit) == 0;
}

int64_t choose_call(std::span<uint8_t> call, Mode mode, bool exchanges, int64_t displacement) {
  const bool did_exchange = call_exchanges(call, mode);
  uint8_t& opcode = call[kOpcodeByte];
  if (mode == Mode::standard) {
    if (did_exchange) opcode = kArmBl;
    if (exchanges) opcode = kArmBlx | (displacement >> 1 & 1);
    return displacement;
  }
  opcode = exchanges ? opcode & ~kThumbBlBit : opcode | kThumbBlBit;
  // On its way to Arm code, a call first rounds its own address down to a word.
  return exchanges ? (displacement + 2) & ~int64_t{3} : displacement;
}

}  // namespace unspool
