// The second half of compiling: runs become the sections of a sidecar.
#pragma once

#include "compiler/runs.h"
#include "runtime/format.h"

namespace unspool {

using Sections = std::array<Bytes, UWT_SECTION_KINDS>;

// `header` and `sections` come with what the runs do not say; the rest is filled in here.
std::vector<uint8_t> encode_sidecar(const Runs& runs, uwt_header header, Sections sections);

}  // namespace unspool
