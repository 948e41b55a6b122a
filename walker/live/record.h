// Samples a command or a running process, and all that it starts, with the eBPF unwinder.
#pragma once

#include "walker/modules/modules.h"

namespace unspool {

using Seconds = std::chrono::duration<double>;

struct RecordOptions {
  std::vector<std::string> command;  // or else `pid`
  int command_output;                // the descriptor for its standard output
  uint32_t pid;
  Seconds duration;
  uint64_t frequency;  // samples for each second of processor time
};

struct RecordReport {
  uint64_t lost;
  uint64_t copied;  // the samples that the kernel handed over with a copy of their stack
};

// Both are called on another thread.
struct RecordSink {
  StackSink add;
  FunctionRef<void()> forget_places;  // those of the stacks so far are about to be freed
};

// Returns when the command or the process ends, the time is up, or a signal says to stop.
RecordReport record(const RecordOptions& options, Modules& modules, RecordSink sink);

}  // namespace unspool
