// Samples a command or a running process, and all that it starts, with the eBPF unwinder.
#pragma once

#include <bitset>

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

// The samples that the kernel handed over with a copy of their stack.
class CopyCount {
 public:
  static constexpr size_t kRecent = 1000;

  void add(bool is_copied) {
    recent_[samples_++ % kRecent] = is_copied;
    copied_ += is_copied ? 1 : 0;
  }

  uint64_t samples() const { return samples_; }
  uint64_t copied() const { return copied_; }
  size_t recently_copied() const { return recent_.count(); }

 private:
  uint64_t samples_ = 0;
  uint64_t copied_ = 0;
  std::bitset<kRecent> recent_;
};

struct RecordReport {
  uint64_t lost;
  CopyCount copies;
  bool is_partial;  // a warning says that some program was not sampled, or not to its end
};

// The first two are called on another thread.
struct RecordSink {
  StackSink add;
  FunctionRef<void()> forget_places;  // those of the stacks so far are about to be freed
  FunctionRef<void(size_t threads)> attached;
};

// Returns when the command or the process ends, the time is up, or a signal says to stop.
RecordReport record(const RecordOptions& options, Modules& modules, RecordSink sink);

}  // namespace unspool
