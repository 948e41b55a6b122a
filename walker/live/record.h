// Samples a command or a running process, and all that it starts, with the eBPF unwinder.
#pragma once

#include "walker/modules/modules.h"

namespace unspool {

struct RecordOptions {
  std::vector<std::string> command;  // or else `pid`
  int command_output;                // the descriptor for its standard output
  uint32_t pid;
  std::optional<std::chrono::duration<double>> duration;
  uint64_t frequency;  // samples for each second of processor time
};

struct RecordReport {
  uint64_t lost;
  uint64_t copied;  // the samples that the kernel handed over with a copy of their stack
};

// Returns when the command or the process ends, the time is up, or a signal says to stop. The sink
// is called on another thread.
RecordReport record(const RecordOptions& options, Modules& modules, StackSink sink);

}  // namespace unspool
