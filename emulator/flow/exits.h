#pragma once

#include "emulator/flow/workspace.h"

namespace unspool {

// Whether the exit hands the function's own return address, and no frame, to another function.
bool is_tail_call(Workspace& work, const Exit& exit);

// Adds to the graph the code that exits other than tail calls lead to. Returns whether it grew.
bool follow_exits(Workspace& work);

// Adds to the guidance the starts of other entries that are entered in a state that their rows
// deny, but for the `insisted`. If there are new ones, it returns true, and the graph has to be
// built again.
bool bar_doubtful_targets(Workspace& work, std::span<const Address> insisted);

}  // namespace unspool
