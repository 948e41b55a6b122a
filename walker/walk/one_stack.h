// Walks one thread's stack, over whatever registers and memory there are.
#pragma once

#include "formats/process/memory.h"
#include "walker/modules/address_space.h"

namespace unspool {

class LayoutStepper;

// A stack of 8 MiB has room for half as many of the smallest frames.
constexpr size_t kMaxDepth = 1 << 20;

// A frame that the kernel's walk came to, and the rule that it had there, or null.
struct WalkedFrame {
  uint64_t pc;
  const uwt_opcode* rule;
};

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

  // A walk that was begun in the kernel. Unless it ended, `thread` is of the frame after these.
  std::span<const WalkedFrame> walked{};
  uwt_status walked_end = UWT_OK;
};

// What a walk relied on, innermost first.
struct Trail {
  struct Step {
    Site* site;  // may be null
    bool after_call = false;
    Rule rule{};  // if a table gave the caller
    std::optional<Mode> mode{};
    bool has_rival = false;  // nearby is a second return address of a call of this function
    std::optional<int64_t> switch_offset{};  // from the frame pointer to the CFA, on another stack
    uint64_t sp = 0;
  };
  std::vector<Step> steps;
  bool ran_out = false;             // it ended by reading just beyond the memory that there is
  bool was_cut = false;             // its last rule led to no return address
  Site* planted = nullptr;          // what it led to instead, if that made it the root
  size_t retraced = 0;              // how many of the steps were the kernel's
  bool resumes_after_call = false;  // whether the last of those arrived at a return address

  // Keeps the room for steps.
  void clear() {
    steps.clear();
    *this = {std::move(steps)};
  }
};

// The rule that a walk follows at a site: the stated one, unless the site is doubted.
Rule rule_of(const Arch& arch, Site& site, bool after_call, Tracking tracking);

// Frames count from one.
inline Tracking tracking_of(size_t frame, size_t tracked_frames) {
  return frame <= tracked_frames ? Tracking::all_registers : Tracking::frame_pointer;
}

// The thread has a PC and a stack pointer. The first `tracked_frames` recover every register.
// Stated rows are taken as they are, unless their site is doubted.
void walk_stack(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                Stack& stack, Trail& trail);

}  // namespace unspool
