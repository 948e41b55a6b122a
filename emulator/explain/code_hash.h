#pragma once

#include "emulator/decode/decoder.h"

namespace unspool {

// A hash of what a function's instructions do, less the constants that linking fills in.
uint64_t shape_of(Decoder& decoder, const ElfFile& elf, Range function, bool thumb);

}  // namespace unspool
