// The way back to a goroutine from the thread's own stack, where Go's structures are not at hand.
#pragma once

#include "walker/step/cursor.h"

namespace unspool {

// Leaves a function that switches stacks and has no frame, if the memory below the frame pointer is
// there. Otherwise it does nothing, and returns false.
bool step_to_goroutine(StackCursor& cursor, const Site& site);

// Whether `caller` is just after a direct call of the Go function that `site` is in.
bool calls_go_function(const Arch& arch, Site& caller, const Site& site);

// Whether `caller` has called such a function with its SP at `offset` from its frame pointer.
// `outer` is the next frame, if it is known.
bool is_switch_from(const Arch& arch, const Site& site, Site& caller, Site* outer, int64_t offset);

}  // namespace unspool
