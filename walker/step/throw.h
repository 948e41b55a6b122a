#pragma once

#include "walker/step/cursor.h"

namespace unspool {

// Whether `left` is the unwinder of an exception, and has put the return address of a handler's
// frame, `caller`, in place of its own.
bool has_taken_handlers_place(const Arch& arch, const Site& left, Site* caller);

// Call after a step out of `left`. If that is the unwinder of an exception, and has already begun
// to resume the handler, this moves the cursor on to the handler's frame.
void follow_throw(StackCursor& cursor, const Site& left);

}  // namespace unspool
