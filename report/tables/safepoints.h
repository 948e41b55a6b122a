// Stack-map records, as `safepoints` prints them.
#pragma once

#include "formats/program.h"
#include "formats/unwind/stack_map.h"
#include "report/sink.h"

namespace unspool {

// `records` are of `map`. `program` only supplies names, and may be null.
void print_records(const Arch& arch, const StackMap& map, std::span<const MapRecord> records,
                   const Program* program, bool json, const Sink& sink);

}  // namespace unspool
