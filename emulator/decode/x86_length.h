#pragma once

#include "emulator/decode/lifter.h"

namespace unspool {

// The size of an x86 instruction, and its displacement, from its bytes alone.
// 32 bytes can be read at `code`.
Encoding measure_x86(const uint8_t* code, bool is_64_bit);

}  // namespace unspool
