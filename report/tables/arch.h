// An architecture's descriptor, as `unspool arch` prints it.
#pragma once

#include "arch/arch.h"

namespace unspool {

std::string as_json(const Arch& arch);
std::string as_text(const Arch& arch);

}  // namespace unspool
