#pragma once

#include "emulator/check/check.h"
#include "formats/elf/binary.h"

namespace unspool {

// The functions that the toolchain's start-up files (crt1.o, crti.o, crtbegin.o and their like) put
// in every binary, by address. `functions` is all the code, with rows or without, by address.
std::vector<Range> find_startup_code(const Binary& binary,
                                     std::span<const CheckedFunction> functions);

}  // namespace unspool
