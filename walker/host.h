// The kernel that this program runs on.
#pragma once

#include "arch/arch.h"
#include "base/file.h"

namespace unspool {

// Throws, saying what could not be done and why, if `result` is negative.
void check_system_call(int64_t result, std::string_view action);

// Each module keeps its file open, and a process may have more than the usual limit.
void allow_many_files();

// As `uname -r` prints it.
std::string running_kernel_release();

// Throws if it is not one of ours.
const Arch& kernel_arch();

// Whether the kernel can run programs for `arch`.
bool host_runs(const Arch& arch);

// The vDSO that the kernel gives to programs for `arch`.
File host_vdso(const Arch& arch);

}  // namespace unspool
