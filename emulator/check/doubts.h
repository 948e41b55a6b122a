// Each of these turns findings that are not certain from wrong into unproven.
#pragma once

#include "emulator/flow/fixed_point.h"

namespace unspool {

// All of them, for this cause.
void downgrade(std::vector<Finding>& findings, Cause cause);

// For a function that goes on in another stack.
void doubt_switches(FixedPoint& fixed_point, std::vector<Finding>& findings);

// Those between a call and a return that goes astray.
void doubt_callees(const FixedPoint& fixed_point, std::vector<Finding>& findings);

// Those that rest on a guessed edge. It leaves the states of the certain paths alone, and calls
// `compare` for what those show. `is_sound` says that every ending adds up.
void doubt_guesses(FixedPoint& fixed_point, bool is_sound, std::vector<Finding>& findings,
                   FunctionRef<std::vector<Finding>()> compare);

}  // namespace unspool
