#pragma once

#include "emulator/flow/workspace.h"

namespace unspool {

// Whether the exit has one of this function's labels in a register, and so is to come back there.
bool passes_continuation(Workspace& work, const Exit& exit);

// The labels that the paths to the block's indirect jump bring in its register. Nothing if some
// path brings anything else, but for what the function's caller passed.
std::vector<JumpTarget> continuations_of(const Workspace& work, uint32_t block);

}  // namespace unspool
