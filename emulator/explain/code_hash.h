#pragma once

#include "emulator/decode/decoder.h"

namespace unspool {

// A hash of what a function's instructions do, less the constants that linking fills in.
uint64_t code_hash(Decoder& decoder, const Program& program, Range function, Mode mode);

}  // namespace unspool
