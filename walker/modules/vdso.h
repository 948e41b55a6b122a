// The vDSO is a library that the kernel maps into each process, and that no file holds.
#pragma once

#include "arch/arch.h"
#include "base/file.h"

namespace unspool {

// The one that the running kernel gives to programs for `arch`.
File host_vdso(const Arch& arch);

}  // namespace unspool
