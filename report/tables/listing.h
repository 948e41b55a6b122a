// Each instruction beside its stated and derived rows.
#pragma once

#include "formats/elf/binary.h"
#include "report/sink.h"

namespace unspool {

void print_listing(const Binary& program, std::span<const Range> ranges, bool json,
                   const Sink& print);

}  // namespace unspool
