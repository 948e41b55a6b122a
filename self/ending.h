// Second thoughts on why a walk has ended, for the cases in which no rule says that a frame is the
// outermost.
#pragma once

#include "runtime/registers.h"

namespace unspool::self {

// Some threads start with a null return address, but zeros also overrun buffers. Only then are
// there frames above `sp`.
bool has_frames_above(uintptr_t sp);

// For a frame that has no rule: whether it is where the process or a coroutine began.
bool is_first_frame(const uwt_registers& regs);

// The address whose access caused the thread's last fault, where a signal's context says, or else
// zero.
uintptr_t fault_address_in(const void* ucontext);

}  // namespace unspool::self
