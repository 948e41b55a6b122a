// The rule for one address: from a sidecar, from the module's own table, or from what the code is.
#pragma once

#include "compiler/opcode.h"
#include "self/modules.h"

namespace unspool::self {

// Sets `rule` to the one that recovers at least the PC, SP and frame pointer, and if it can, all of
// `tracked`. The row is that of `pc`, or of the byte before if `pc` is a return address.
void find_rule(const Module& module, uintptr_t pc, bool after_call, RegisterSet tracked,
               Lowered& rule);

}  // namespace unspool::self
