#pragma once

#include "emulator/domain/finding.h"
#include "emulator/flow/workspace.h"

namespace unspool {

// How control leaves a function.
struct Endings {
  // Returns and tail calls that leave the stack as the caller expects it.
  unsigned balanced = 0;
  // Blocks that return with the wrong stack, or to the wrong place.
  std::vector<uint32_t> unbalanced;
  bool breaks_abi = false;  // returns with a callee-saved register changed
  bool switches_stacks = false;
  bool leaves_code = false;
  std::vector<CodeAddress> tail_calls;
  std::vector<Finding> obstacles;  // where it could not be followed
};

// For a graph that has been solved.
Endings find_endings(Workspace& work);

}  // namespace unspool
