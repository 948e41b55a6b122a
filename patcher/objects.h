#pragma once

#include "patcher/patch.h"

namespace unspool {

// patch(), for an object file or an archive.
Patched patch_objects(const Binary& binary, bool adds_sframe);

}  // namespace unspool
