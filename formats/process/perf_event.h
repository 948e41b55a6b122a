// The records that the kernel writes for perf events, whether in a file or in a live ring buffer.
#pragma once

#include <linux/perf_event.h>

#include <variant>

#include "formats/process/thread_state.h"

namespace unspool::perf {

// What perf calls the kernel's own image.
constexpr std::string_view kKernelName = "[kernel.kallsyms]";

struct Forked {
  uint32_t parent;  // the same process, for a new thread
  bool inherits;    // false where perf only describes a process that was running already
  uint32_t parent_thread = 0;
};

// A thread has taken a name, perhaps as its process began a new program.
struct Named {
  std::string_view name;
  bool by_exec;
};

struct Exited {};  // one thread

struct Lost {
  uint64_t count;
};

// Where the kernel's own code was, which differs from one boot to the next.
struct KernelPlaced {
  std::string_view symbol;
  uint64_t address;
};

struct Sample {
  std::optional<uint64_t> user_pc;    // if the sample was taken in user mode
  std::optional<uint64_t> kernel_pc;  // or else in the kernel
  bool has_retired = false;  // the registers are those from after the instruction at the PC
  unsigned word_size = 0;    // zero without user registers
  uint32_t kind = 0;         // the index of its event in the recording
  uint64_t period = 1;       // how many events it stands for
  uint64_t register_mask = 0;
  Bytes registers;
  Bytes stack;                  // from the stack pointer up
  bool fills_its_room = false;  // the stack may go on beyond the copy

  // With `-e {a,b}:S`, what each event of the group has counted so far, and its id.
  Bytes group_counts;
  size_t count_size = 0;

  // Chains that were followed as the sample was taken: 64-bit addresses, innermost first.
  Bytes kernel_chain;
  Bytes user_chain;
  Bytes open_calls;  // the processor's own list, as perf_branch_entry
};

struct Event {
  std::optional<uint64_t> time;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::variant<std::monostate, Mapped, Forked, Named, Exited, Lost, KernelPlaced, Sample> body;
};

// `record` starts with its header, and the result points into it.
Event decode(const perf_event_attr& attr, Bytes record);

// The id of the event that wrote `record`, where all events keep it in the same place as `attr`.
std::optional<uint64_t> event_id(const perf_event_attr& attr, Bytes record);

// The registers of a sample from a kernel for `kernel`, which may also run 32-bit processes.
// `word_size` is the process's, or zero, for a sample that does not say.
ThreadState state_of(const Event& event, const Arch* kernel, unsigned word_size = 0);

// The architecture that a sample's registers suit, for a recording that has lost its header.
const Arch* guess_kernel(const Sample& sample);

}  // namespace unspool::perf
