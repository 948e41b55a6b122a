// The kernel that this program runs on.
#pragma once

#include "arch/arch.h"

namespace unspool {

// As `uname -r` prints it.
std::string running_kernel_release();

// Throws if it is not one of ours.
const Arch& kernel_arch();

// Whether the kernel can run programs for `arch`.
bool host_runs(const Arch& arch);

}  // namespace unspool
