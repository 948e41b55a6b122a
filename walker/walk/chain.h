// The stack of a sample that has a chain of addresses in place of a copy of its stack.
#pragma once

#include "walker/walk/one_stack.h"

namespace unspool {

// Fills in the frames and the end of `stack`.
void follow_chain(const Snapshot& snapshot, Stack& stack);

}  // namespace unspool
