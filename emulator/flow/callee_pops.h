#pragma once

#include "emulator/flow/fixed_point.h"

namespace unspool {

enum class PopChoice : uint8_t {
  certain,
  one_of_several,  // another might have done as well
  none_balances,
};

// Chooses what unseen callees pop so that the stack balances, and leaves the states as they then
// are.
PopChoice choose_callee_pops(FixedPoint& fixed_point);

}  // namespace unspool
