// Instructions of 32 bits, matched and taken apart as the architecture's manual draws them.
#pragma once

#include <string_view>

#include "base/bytes.h"

namespace unspool {

// Bit 31 comes first. Spaces are for the reader, and any letter stands for a bit that may vary.
struct BitPattern {
  consteval BitPattern(const char* text) {
    unsigned count = 0;
    for (const char letter : std::string_view(text)) {
      if (letter == ' ') continue;
      fixed = fixed << 1 | (letter == '0' || letter == '1' ? 1 : 0);
      ones = ones << 1 | (letter == '1' ? 1 : 0);
      ++count;
    }
    if (count != 32) throw Error("a pattern has 32 bits");
  }

  uint32_t fixed = 0;
  uint32_t ones = 0;
};

struct Word {
  uint32_t bits;

  bool is(BitPattern pattern) const { return (bits & pattern.fixed) == pattern.ones; }
  bool bit(unsigned index) const { return (bits >> index & 1) != 0; }

  // Bits `high` down to `low`, both included.
  uint32_t field(unsigned high, unsigned low) const {
    return low_bits(bits >> low, high - low + 1);
  }
  int64_t signed_field(unsigned high, unsigned low) const {
    return sign_extend(bits >> low, high - low + 1);
  }
};

}  // namespace unspool
