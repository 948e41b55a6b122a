// From the plans of all the procedures to edits of the text that they share.
#pragma once

#include "fix/plan/planner.h"

namespace unspool {

// One source. All the parties' traces have the same sites.
struct Party {
  const Arch& arch;
  const Trace& trace;
  std::span<const Procedure> procedures;
};

struct Agreement {
  std::vector<Plan> plans;  // of each party's procedures in turn
  std::map<SourceText*, std::vector<TextEdit>> edits;
};

Agreement agree_on_edits(std::span<const Party> parties);

}  // namespace unspool
