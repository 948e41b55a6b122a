#pragma once

#include "compiler/sidecar.h"
#include "formats/elf/binary.h"

namespace unspool {

// A sidecar's rows, as the runtime reads them, in entries that follow those of its binary. Throws
// if it was made from another binary.
std::unique_ptr<RowSource> rows_of_sidecar(const Sidecar& sidecar, const Binary& binary);

}  // namespace unspool
