// The stacks of processes that are no longer running: those in a recording or a core.
#pragma once

#include "walker/managed/layout.h"
#include "walker/modules/modules.h"

namespace unspool {

// Each returns the number of samples that the kernel dropped. `layout` may be null.
uint64_t unwind_recording(const File& file, Modules& modules, const Layout* layout, StackSink sink);
uint64_t unwind_pipe(int descriptor, Modules& modules, const Layout* layout, StackSink sink);

void unwind_core(const File& file, Modules& modules, const Layout* layout, StackSink sink);

}  // namespace unspool
