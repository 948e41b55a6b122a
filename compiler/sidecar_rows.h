#pragma once

#include "compiler/sidecar.h"
#include "formats/program.h"

namespace unspool {

// A sidecar's rows, as the runtime reads them, in entries that follow those of its program. Throws
// if it was made from another program.
std::unique_ptr<RowSource> rows_of_sidecar(const Sidecar& sidecar, const Program& program);

}  // namespace unspool
