// The stacks of processes that are no longer running: those in a recording or a core.
#pragma once

#include "walker/managed/layout.h"
#include "walker/modules/modules.h"

namespace unspool {

struct ReplayOptions {
  const Layout* layout = nullptr;
  std::string event{};          // that the profile is of, or empty for the usual one
  bool wants_all_events = true;  // if not, the sink gets only the samples of the profile
};

// What there is to say of the samples as a whole.
struct SamplingReport {
  uint64_t lost = 0;                // dropped by the kernel
  std::optional<uint32_t> copied{};  // the bytes of stack that each sample asked for
  std::string event{};              // that the profile is of
  std::map<std::string, uint64_t> other_events{};  // and the number of their samples
};

SamplingReport unwind_recording(const File& file, Modules& modules, const ReplayOptions& options,
                                StackSink sink);
SamplingReport unwind_pipe(int descriptor, Modules& modules, const ReplayOptions& options,
                           StackSink sink);

void unwind_core(const File& file, Modules& modules, const ReplayOptions& options, StackSink sink);

}  // namespace unspool
