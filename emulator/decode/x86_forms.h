// The x86 mnemonics that are modelled, sorted by what they do.
#pragma once

#include <cstdint>
#include <string_view>

namespace unspool {

// The groups are told apart by their order.
enum class X86Form : uint8_t {
  unmodelled,
  prefix,
  // Flow.
  jump,
  jump_if,
  jump_on_counter,
  loop,
  transaction,
  call,
  ret,
  trap,
  leave_program,
  system_call,
  interrupt,
  // The stack.
  push,
  pop,
  push_other,
  pop_other,
  push_all,
  pop_all,
  enter,
  leave,
  // Moves.
  nop,
  move,
  zero_extend,
  sign_extend,
  widen_accumulator,
  address,
  exchange,
  exchange_add,
  select,
  // Arithmetic.
  compare,
  add,
  subtract,
  increment,
  decrement,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  rotate_left,
  rotate_right,
  shift_other,
};

// `mnemonic` is how LLVM's name for an opcode starts, such as "CMOV".
X86Form x86_form_of(std::string_view mnemonic);

}  // namespace unspool
