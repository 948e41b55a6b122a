#pragma once

#include "arch/register.h"
#include "base/address.h"

namespace unspool {

// What a function does to its caller's state, where the ABI would leave that alone.
struct CalleeSummary {
  RegisterSet changes;  // callee-saved registers that it hands back with other values
  int32_t pops = 0;     // bytes by which the caller's SP is higher afterwards

  // Its use of the caller's frame, as offsets from the caller's SP. Mostly those are arguments.
  Range writes{};
  bool saves_there = false;     // what it writes includes a callee-saved register
  bool reads_there = false;     // so what it changes, it may be restoring
  bool rests_on_guess = false;  // at a jump's targets, so it may change nothing

  bool keeps_abi() const { return changes.empty() && pops == 0 && writes.empty(); }
  bool operator==(const CalleeSummary&) const = default;

  // A tail call hands on the same caller, so all but `changes` counts as this function's own doing.
  void take_frame_use_of(const CalleeSummary& callee) {
    if (pops == 0) pops = callee.pops;
    add_write(callee.writes);
    saves_there |= callee.saves_there;
    reads_there |= callee.reads_there;
    rests_on_guess |= callee.rests_on_guess;
  }

  void add_write(Range more) {
    if (more.empty()) return;
    writes = writes.empty()
                 ? more
                 : Range{std::min(writes.begin, more.begin), std::max(writes.end, more.end)};
  }
};

}  // namespace unspool
