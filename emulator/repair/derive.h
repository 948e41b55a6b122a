#pragma once

#include "emulator/check/function_check.h"

namespace unspool {

enum class Derive : uint8_t {
  repairs,     // where the stated rows are wrong, missing, or only hold at calls
  everything,  // at each instruction that is reached
};

// The plan, made to fill in each function's derived rows too.
CheckPlan deriving(Derive which, CheckPlan plan);

// Where some rule is wrong: sorted, and joined across padding.
std::vector<Range> wrong_ranges(const Image& image, std::span<const Finding> findings);

// Go's tables go on describing a function after it has moved to another stack.
bool switches_go_stack(const Image& image, const Finding& finding);

// One row for each stretch, where functions that share code agree on it, and otherwise none that
// an unwinder could use.
DerivedRanges reconcile(DerivedRanges derived);

}  // namespace unspool
