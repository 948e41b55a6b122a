// Lines that #if or .if left out. No proof covers them, and they may need directives of their own.
#pragma once

#include "fix/plan/trace.h"

namespace unspool {

// The gap after the first such line within `code` that looks as if it moves the stack pointer, and
// that no directive follows. May be null.
const Site* skipped_stack_move(const Arch& arch, const Trace& trace, Range code);

}  // namespace unspool
