// One walk of the calling thread's stack.
#pragma once

#include <span>

#include "runtime/registers.h"

namespace unspool::self {

struct Walked {
  size_t depth;
  uwt_status end;
};

// Follows only the stack pointer and the frame pointer, with cached rules. Where it ends with
// UWT_REGISTER_UNKNOWN, the other may get further. `fault` is as from fault_address_in().
Walked walk_quickly(uwt_registers& regs, uintptr_t fault, std::span<uint64_t> pcs);

// Follows every register, and leaves out the frames whose stack pointer is below `first_sp`.
Walked walk_with_care(uwt_registers& regs, uintptr_t fault, std::span<uint64_t> pcs,
                      uintptr_t first_sp);

}  // namespace unspool::self
