#pragma once

#include "emulator/flow/workspace.h"

namespace unspool {

// Adds the calls that cannot return to the guidance. If there are new ones, it returns true, and
// the graph has to be built again.
bool cut_impossible_returns(Workspace& work);

}  // namespace unspool
