#pragma once

#include "formats/program.h"

namespace unspool {

struct Repairs {
  std::unique_ptr<RowSource> rows;  // to take precedence over the program's own
  uint32_t functions = 0;           // that they touch
  uint32_t new_functions = 0;       // of those, the ones that had no entry
  std::vector<Address> starts;      // of the functions that have no entry; sorted
  std::vector<Range> code;          // all that is known to be code; sorted and disjoint
  std::vector<Range> wrong;         // where the stated rows are; sorted and disjoint
};

// Rows for the instructions in `scope` whose stated rows are wrong, missing, or only hold at calls.
Repairs repair(const Program& program, Range scope = kEveryAddress);

}  // namespace unspool
