#pragma once

#include "emulator/domain/finding.h"
#include "emulator/flow/workspace.h"

namespace unspool {

// How control leaves a function.
struct Endings {
  // Blocks that return or make a tail call, and leave the stack as the caller expects it.
  std::vector<uint32_t> balanced;
  // Of a block that is analysed alone, those that go back into its function as the rows there
  // expect.
  std::vector<uint32_t> rejoins;
  // Blocks that return with the wrong stack, or to the wrong place.
  std::vector<uint32_t> unbalanced;

  // If every return finds the return address and leaves SP at one distance above the CFA, that.
  std::optional<int32_t> pops;
  // A jump through a register shows neither of these: threaded code ends so too, and has no return
  // address.
  bool uses_return_address = false;
  bool jumps_to_import = false;
  bool jumps_to_return_address = false;  // in any way
  std::optional<Register> other_link;  // a return goes through this register, and not the usual one

  // Callee-saved registers without their entry values, at any ending and at a tail call.
  RegisterSet changed;
  RegisterSet changed_at_tail_calls;
  RegisterSet unknown;  // those that may or may not have them

  bool breaks_abi = false;         // returns, with a callee-saved register that may be changed
  bool rises_above_entry = false;  // jumps on after it has popped more than was pushed
  std::vector<uint32_t> switches;  // blocks that go on in another stack
  bool leaves_code = false;
  std::vector<CodeAddress> tail_calls;
  std::vector<Finding> obstacles;  // where it could not be followed

  bool pops_for_caller() const { return pops && balanced.empty(); }
};

// For a graph that has been solved.
Endings find_endings(Workspace& work);

}  // namespace unspool
