// The frames that the kernel's walk has been through, as the host's own walk would have them.
#pragma once

#include "walker/walk/one_stack.h"

namespace unspool {

// Adds `snapshot.walked` to the stack and the trail, as far as they can be believed. Returns how
// the stack ends, or UWT_OK if the walk can go on from the snapshot's registers.
uwt_status retrace(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                   Stack& stack, Trail& trail);

// Whether both rules find the CFA in the same way, or both end the stack.
bool have_same_cfa(const uwt_opcode& one, const uwt_opcode& other);

}  // namespace unspool
