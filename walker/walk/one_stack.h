// Walks one thread's stack, over whatever registers and memory there are.
#pragma once

#include "formats/process/memory.h"
#include "walker/modules/address_space.h"

namespace unspool {

class LayoutStepper;

// A stack of 8 MiB has room for half as many of the smallest frames.
constexpr size_t kMaxDepth = 1 << 20;

struct Snapshot {
  ThreadState thread;
  const AddressSpace* space;
  Memory memory;

  // What a sample says of itself; see perf::Sample.
  bool has_retired = false;
  bool fills_its_room = false;
  Bytes chain{};
  Bytes open_calls{};
  bool chain_is_unwound = false;  // by a recorder that has tables, as simpleperf does
};

// What a walk relied on, innermost first.
struct Trail {
  struct Step {
    Site* site;  // may be null
    bool after_call = false;
    Rule rule{};  // if a table gave the caller
    std::optional<Mode> mode{};
    bool has_rival = false;  // nearby is a second return address of a call of this function
  };
  std::vector<Step> steps;
  bool ran_out = false;  // it ended by reading just beyond the memory that there is
  bool was_cut = false;  // its last rule led to no return address
};

// The thread has a PC and a stack pointer. The first `tracked_frames` recover every register.
// Stated rows are taken as they are, unless their site is doubted.
void walk_stack(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                Stack& stack, Trail& trail);

}  // namespace unspool
