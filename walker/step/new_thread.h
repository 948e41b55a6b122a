#pragma once

#include "formats/process/thread_state.h"

namespace unspool {

// Whether a thread has just come out of clone() on a stack of its own. It is still in its parent's
// function, whose rows describe the parent's stack, but it has no caller. `code_before` ends at the
// thread's PC.
bool is_new_thread(const ThreadState& thread, Bytes code_before);

}  // namespace unspool
