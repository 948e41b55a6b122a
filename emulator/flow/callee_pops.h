#pragma once

#include "emulator/flow/fixed_point.h"

namespace unspool {

// Chooses what unseen callees pop so that the stack balances, and leaves the states as they then
// are. Returns false if another choice might have done as well.
bool choose_callee_pops(FixedPoint& fixed_point);

}  // namespace unspool
