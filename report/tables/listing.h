// Each instruction beside its stated and derived rows.
#pragma once

#include "formats/elf/binary.h"
#include "report/sink.h"

namespace unspool {

void print_listing(const Binary& program, Range range, bool json, const Sink& print);

}  // namespace unspool
