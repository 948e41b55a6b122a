#pragma once

#include "arch/arch.h"

namespace unspool {

// Also names the floating-point and vector registers that a stack map may mention, and no row does.
std::string dwarf_register_name(const Arch& arch, unsigned number);

}  // namespace unspool
