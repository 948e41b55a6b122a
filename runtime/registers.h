// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
// The state of a walk, and the ways in which one ends.
#pragma once

#include "runtime/format.h"

struct uwt_registers {
  uint64_t pc;
  uint64_t pc_mask;     // turns a saved return address into a code address
  uint32_t valid;       // a bit for each of `values` that is known; UWT_SP always is
  uint32_t after_call;  // 1 if `pc` is a return address, whose row is found at pc - 1
  uint64_t values[UWT_REGISTERS];
  uint64_t vector_granules;  // VG: SVE's vector length in 8 bytes, or RISC-V's in bytes; else zero
};

// Pointer authentication signs in the bits that addresses leave free, and how many those are is the
// kernel's choice. Whatever it chose, they are above the highest address in use.
static inline uint64_t uwt_mask_up_to(uint64_t highest) {
  for (unsigned shift = 1; shift < 64; shift *= 2) highest |= highest >> shift;
  return highest;
}

// Some threads start with a null return address in place of a rule that says so. Every walk, on the
// host and in the kernel, asks this of the registers that a step has given it.
static inline bool uwt_is_past_root(const struct uwt_registers* regs) {
  return regs->pc == 0 && regs->after_call != 0;
}

// The caller's registers while a list of moves builds them.
struct uwt_pending {
  uint64_t cfa;
  struct uwt_registers caller;
};

enum uwt_status {
  UWT_OK,
  UWT_ROOT,
  UWT_STACK_TRUNCATED,
  UWT_NO_RULE,
  UWT_UNSUPPORTED_RULE,
  UWT_REGISTER_UNKNOWN,
  UWT_NO_MODULE,
  UWT_NO_USER_STATE,
  UWT_CORRUPT_STACK,
  UWT_DEPTH_LIMIT,
};
