// The stacks of processes that are no longer running: those in a recording or a core.
#pragma once

#include "walker/managed/layout.h"
#include "walker/modules/modules.h"

namespace unspool {

struct ReplayOptions {
  const Layout* layout = nullptr;
  std::string event{};           // that the profile is of, or empty for the usual one
  bool wants_all_events = true;  // if not, the sink gets only the samples of the profile
  std::string kallsyms{};        // a copy of the kernel's list of symbols, or empty to look for one
};

SamplingReport unwind_recording(const File& file, Modules& modules, const ReplayOptions& options,
                                StackSink sink);
// The pipe's header has been read.
SamplingReport unwind_pipe(int descriptor, Modules& modules, const ReplayOptions& options,
                           StackSink sink);

void unwind_core(const File& file, Modules& modules, const ReplayOptions& options, StackSink sink);

}  // namespace unspool
