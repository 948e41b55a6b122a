// This thread's own stack, as something real to unwind in the kernel and to time.
#pragma once

#include "loader/kernel_unwinder.h"

namespace unspool {

struct OwnModule {
  Sidecar sidecar;
  uint64_t bias;
  Range mapped;
};

// The program and its libraries, compiled.
std::vector<OwnModule> compile_own_modules();

// An unwinder that knows this process, and samples on request.
KernelUnwinder unwinder_for_self(std::span<const OwnModule> modules, uint64_t spare_bytes = 0);

// Calls `work` below so many more frames, which cycle through 128 different functions.
void call_at_depth(unsigned depth, FunctionRef<void()> work);

// The host runtime's walk of the live stack, from this function's caller outwards.
std::vector<uint64_t> walk_own_stack(std::span<const OwnModule> modules);

// Runs the unwinder, and returns its stack. Throws unless that reaches the root, and has the host
// runtime's frames from this function's caller outwards.
std::vector<uint64_t> sample_and_compare(KernelUnwinder& unwinder,
                                         std::span<const OwnModule> modules);

// The median time for one run of a program, system call included. `reset` is not timed.
double nanoseconds_per_run(const KernelObject& object, FunctionRef<void()> reset);

struct Measurement {
  LoadReport load;
  size_t frames;
  double ns_per_frame;
};

// Loads the unwinder with room for a table of `table_bytes`, and times it on a stack of 100 frames.
Measurement measure_unwinder(uint64_t table_bytes);

}  // namespace unspool
