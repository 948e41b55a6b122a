#pragma once

#include "emulator/check/check.h"
#include "formats/elf/binary.h"

namespace unspool {

// One fault for a file whose rows, right or not, the unwinder of a running process cannot find. It
// is at the first function that is affected.
std::optional<Fault> rows_out_of_reach(const Binary& binary);

}  // namespace unspool
