// The second half of compiling: runs become the sections of a sidecar.
#pragma once

#include "compiler/runs.h"
#include "runtime/format.h"

namespace unspool {

// `header` comes with what the runs do not say; the rest of it is filled in here.
std::vector<uint8_t> encode_sidecar(const Runs& runs, uwt_header header, Bytes build_id);

}  // namespace unspool
