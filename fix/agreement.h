// From the plans of all the procedures to edits of the text that they share.
#pragma once

#include "fix/plan/planner.h"

namespace unspool {

struct Agreement {
  std::vector<Plan> plans;  // by procedure
  std::map<SourceText*, std::vector<TextEdit>> edits;
};

// See Speller for `copies_operands`.
Agreement agree_on_edits(const Arch& arch, const Trace& trace,
                         std::span<const Procedure> procedures, bool copies_operands);

}  // namespace unspool
