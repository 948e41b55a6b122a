// Each instruction beside its stated and derived rows.
#pragma once

#include "formats/program.h"
#include "report/sink.h"

namespace unspool {

void print_listing(const Program& program, Range range, bool json, const Sink& print);

}  // namespace unspool
