// Samples a command and its children with the eBPF unwinder.
#pragma once

#include "walker/modules/modules.h"

namespace unspool {

struct RecordOptions {
  std::vector<std::string> command;
  uint64_t frequency;  // samples for each second of processor time
  int command_output;  // the descriptor for its standard output
};

// Returns, when the command ends, the number of samples that were lost.
uint64_t record(const RecordOptions& options, Modules& modules, StackSink sink);

}  // namespace unspool
