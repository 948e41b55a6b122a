#pragma once

#include "walker/step/cursor.h"

namespace unspool {

// Call after a step out of `left`. If that is the unwinder of an exception, and has already begun
// to resume the handler, this moves the cursor on to the handler's frame.
void follow_throw(StackCursor& cursor, const Site& left);

}  // namespace unspool
