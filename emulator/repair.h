#pragma once

#include "emulator/examiner.h"

namespace unspool {

struct Repairs {
  std::unique_ptr<RowSource> rows;  // to take precedence over the binary's own
  uint32_t functions = 0;           // that they touch
  uint32_t new_functions = 0;       // of those, the ones that had no entry
};

// Rows for the instructions in `scope` whose stated rows are wrong, missing, or only hold at calls.
Repairs repair(const Binary& binary, Range scope = kEveryAddress);

// One row for each stretch, where functions that share code agree on it, and otherwise none that
// an unwinder could use.
std::vector<DerivedRange> reconcile(std::vector<DerivedRange> derived);

}  // namespace unspool
