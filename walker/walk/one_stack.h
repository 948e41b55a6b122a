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
};

// What a walk relied on, innermost first.
struct Trail {
  struct Step {
    Site* site;   // may be null
    Rule rule{};  // if a table gave the caller
  };
  std::vector<Step> steps;
  bool ran_out = false;  // it ended by reading just beyond the memory that there is
};

// The thread has a PC and a stack pointer. The first `tracked_frames` recover every register.
// Stated rows are taken as they are, unless their site is doubted.
uwt_status walk_stack(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                      std::vector<Frame>& frames, Trail& trail);

}  // namespace unspool
