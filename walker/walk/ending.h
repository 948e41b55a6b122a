// Takes the frames that are not true off the end of a stack.
#pragma once

#include "walker/walk/one_stack.h"

namespace unspool {

// `trail` has a step for each frame. `has_all_memory` says that no code was mapped unseen.
void cut_false_frames(Stack& stack, Trail& trail, bool has_all_memory);

}  // namespace unspool
