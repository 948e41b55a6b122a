#pragma once

#include "patcher/plan.h"

namespace unspool {

// Carries out the plan on a program or a library.
Patched patch_linked(const Binary& binary, Plan plan, bool adds_sframe);

}  // namespace unspool
