// Where a table's bytes go.
#pragma once

#include "compiler/sidecar.h"
#include "report/sink.h"

namespace unspool {

void print_stats(const std::string& path, const Sidecar& sidecar, bool json, const Sink& print);

}  // namespace unspool
