// Where a relocation keeps its value: a word of data, or bits scattered over an instruction.
#pragma once

#include <array>

#include "base/address.h"
#include "base/bytes.h"

namespace unspool {

struct Field {
  // `count` bits of the value from bit `from` are stored from bit `to` of the little-endian word.
  struct Run {
    uint8_t from;
    uint8_t count;
    uint8_t to;
  };
  enum class Twist : uint8_t {
    none,
    high_half,     // value >> 16 is stored, though an addend in place is not shifted
    rounded,       // the low 12 bits are added as a signed number, so the rest makes up for that
    thumb_branch,  // bits 22 and 23 are inverted unless the value is negative
    uleb128,       // of the length that is there already
  };

  uint8_t size;  // in bytes
  std::array<Run, 8> runs;
  bool is_displacement = false;  // the whole of a signed value has to fit
  Twist twist = Twist::none;

  // `place` runs from the field to the end of its section. Both throw if that is too short.
  int64_t read(Bytes place) const;
  void write(std::span<uint8_t> place, uint64_t value) const;

  bool holds(int64_t value) const {
    return !is_displacement || sign_extend(value, width()) == value;
  }

 private:
  unsigned width() const;
};

// Arm and Thumb each have one call that stays in its instruction set, and one that exchanges it
// for the other. `call` is a whole instruction in `mode`.
bool call_exchanges(Bytes call, Mode mode);

// Makes the call one or the other, and returns the displacement for its field.
int64_t choose_call(std::span<uint8_t> call, Mode mode, bool exchanges, int64_t displacement);

}  // namespace unspool
