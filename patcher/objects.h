#pragma once

#include "patcher/plan.h"

namespace unspool {

// Carries out the plan on an object file or an archive.
Patched patch_objects(const Binary& binary, const Plan& plan, bool adds_sframe);

}  // namespace unspool
