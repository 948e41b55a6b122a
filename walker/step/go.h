// The frames of Go's runtime that no row can describe.
#pragma once

#include "walker/step/cursor.h"

namespace unspool {

// Leaves the frame at `site` if it switches stacks or handles a signal. Otherwise it does nothing
// and returns nothing, and the table's rule applies.
std::optional<uwt_status> step_go_runtime(StackCursor& cursor, const Site& site,
                                          const ThreadState& thread);

// Leaves a Go frame by its rule, and adds what Go's tables leave unsaid.
uwt_status step_go_by_rule(StackCursor& cursor, const Site& site, const Rule& rule);

}  // namespace unspool
