// The records that the kernel writes for perf events, whether in a file or in a live ring buffer.
#pragma once

#include <linux/perf_event.h>

#include <variant>

#include "formats/process/thread_state.h"

namespace unspool::perf {

struct Forked {
  uint32_t parent;  // the same process, for a new thread
  bool inherits;    // false where perf only describes a process that was running already
};
struct Execed {};
struct Exited {};  // one thread

struct Lost {
  uint64_t count;
};

struct Sample {
  std::optional<uint64_t> user_pc;  // if the sample was taken in user mode
  unsigned word_size = 0;           // zero without user registers
  uint64_t register_mask = 0;
  Bytes registers;
  Bytes stack;  // from the stack pointer up
};

struct Event {
  std::optional<uint64_t> time;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::variant<std::monostate, Mapped, Forked, Execed, Exited, Lost, Sample> body;
};

// `record` starts with its header, and the result points into it.
Event decode(const perf_event_attr& attr, Bytes record);

// The id of the event that wrote `record`, where all events keep it in the same place as `attr`.
std::optional<uint64_t> event_id(const perf_event_attr& attr, Bytes record);

bool copies_stacks(const perf_event_attr& attr);

// The registers of a sample from a kernel for `kernel`, which may also run 32-bit processes.
ThreadState state_of(const Event& event, const Arch* kernel);

// The architecture that a sample's registers suit, for a recording that has lost its header.
const Arch* guess_kernel(const Sample& sample);

}  // namespace unspool::perf
