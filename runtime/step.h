// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
// From a frame's registers to its caller's. The host library and the eBPF program both compile
// this, each with its own uwt_read_word().
#pragma once

#include "runtime/lookup.h"
#include "runtime/registers.h"

// Reads one word of the stack that is being unwound. On failure, `word` is left alone.
UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned word_size, uint64_t* word);

struct uwt_stepper {
  void* memory;
  unsigned word_size;
};

UWT_INLINE uint64_t uwt_add(struct uwt_stepper stepper, uint64_t base, int64_t offset) {
  return stepper.word_size == 4 ? (uint32_t)(base + offset) : base + offset;
}

UWT_INLINE bool uwt_get(const struct uwt_registers* regs, uint64_t index, uint64_t* value) {
  index %= UWT_REGISTERS;
  *value = regs->values[index];
  return (regs->valid >> index & 1) != 0;
}

// Compilers leave the rule of a popped register in force, and a copy of a stack has nothing below
// SP. When such a slot cannot be read, the register itself has the value.
UWT_INLINE bool uwt_already_restored(const struct uwt_registers* regs, uint64_t slot) {
  return slot < regs->values[UWT_SP];
}

// Restores a frame pointer from its slot, and notes in `valid` whether it is known.
UWT_INLINE bool uwt_restore(struct uwt_stepper stepper, struct uwt_registers* regs, unsigned index,
                            uint64_t cfa, uint64_t depth, uint32_t* valid) {
  if (uwt_read_word(stepper.memory, cfa - depth, stepper.word_size, &regs->values[index])) {
    *valid |= 1U << index;
    return true;
  }
  *valid |= regs->valid & 1U << index;
  UWT_OPAQUE(cfa);
  return uwt_already_restored(regs, cfa - depth);
}

// UWT_FROM_STACK and UWT_FROM_LINK: nearly every frame. It leaves `after_call` to its caller.
UWT_INLINE enum uwt_status uwt_step_plain(struct uwt_stepper stepper, const struct uwt_opcode* op,
                                          bool from_link, struct uwt_registers* regs) {
  uint32_t valid = regs->valid & op->kept;
  UWT_OPAQUE(valid);
  // Any register can be the base, but constant indices make the usual two cheaper.
  uint64_t cfa = regs->values[UWT_SP];
  UWT_OPAQUE(cfa);
  if (op->base != UWT_SP) {
    if (op->base == UWT_FP && (regs->valid & 1U << UWT_FP) != 0) {
      cfa = regs->values[UWT_FP];
      UWT_OPAQUE(cfa);
    } else if (!uwt_get(regs, op->base, &cfa)) {
      return UWT_REGISTER_UNKNOWN;
    }
  }
  cfa = uwt_add(stepper, cfa, (uint32_t)op->offset);
  uint64_t pc = 0;
  if (from_link && !uwt_get(regs, op->slots.ra, &pc)) return UWT_REGISTER_UNKNOWN;

  // Slots are read from the lowest up, so that a reader with a window moves one way.
  if (op->slots.fp != 0 && !uwt_restore(stepper, regs, UWT_FP, cfa, op->slots.fp, &valid)) {
    return UWT_STACK_TRUNCATED;
  }
  if (stepper.word_size == 4 && op->fp2_slot != 0 &&
      !uwt_restore(stepper, regs, UWT_FP2, cfa, op->fp2_slot, &valid)) {
    return UWT_STACK_TRUNCATED;
  }
  if (!from_link && !uwt_read_word(stepper.memory, cfa - op->slots.ra, stepper.word_size, &pc)) {
    return UWT_STACK_TRUNCATED;
  }
  regs->values[UWT_SP] = cfa;
  regs->valid = valid;
  regs->pc = pc & regs->pc_mask;

  return UWT_OK;
}

UWT_INLINE enum uwt_status uwt_begin_moves(struct uwt_stepper stepper, const struct uwt_opcode* op,
                                           const struct uwt_registers* regs,
                                           struct uwt_pending* pending) {
  if (!uwt_get(regs, op->base, &pending->cfa)) return UWT_REGISTER_UNKNOWN;
  pending->cfa = uwt_add(stepper, pending->cfa, op->offset);
  pending->caller = *regs;
  pending->caller.values[UWT_SP] = pending->cfa;
  pending->caller.valid &= op->kept;

  return UWT_OK;
}

UWT_INLINE enum uwt_status uwt_run_move(struct uwt_stepper stepper, const struct uwt_move* move,
                                        const struct uwt_registers* regs,
                                        struct uwt_pending* pending) {
  const uint32_t target = move->target;
  const bool essential = target == UWT_SP || target >= UWT_REGISTERS;
  uint64_t value = move->base == UWT_PC ? regs->pc : pending->cfa;
  if (move->base < UWT_REGISTERS && !uwt_get(regs, move->base, &value)) {
    // An unknown register ends the stack only when a frame needs it.
    return essential ? UWT_REGISTER_UNKNOWN : UWT_OK;
  }
  // Without a branch, which would double what the kernel's verifier has to follow.
  const uint64_t addend = uwt_addend_of(move) + value * (move->load / UWT_LOAD_DISTANCE);
  if (move->index != 0) {
    uint64_t index = regs->vector_granules;
    const bool known = move->index == UWT_VG ? index != 0 : uwt_get(regs, move->index, &index);
    if (!known) return essential ? UWT_REGISTER_UNKNOWN : UWT_OK;
    value += index * uwt_scale_of(move);
  }
  value = uwt_add(stepper, value, move->offset);
  if (move->load && !uwt_read_word(stepper.memory, value, stepper.word_size, &value)) {
    if (essential || !uwt_already_restored(regs, value)) return UWT_STACK_TRUNCATED;
    pending->caller.valid |= regs->valid & 1U << target;
    return UWT_OK;
  }
  value = uwt_add(stepper, value, addend);

  if (target == UWT_PC) {
    pending->caller.pc = value & regs->pc_mask;
  } else if (target == UWT_CFA) {
    pending->cfa = value;
    pending->caller.values[UWT_SP] = value;
  } else {
    pending->caller.values[target % UWT_REGISTERS] = value;
    pending->caller.valid |= 1U << target % UWT_REGISTERS;
  }
  return UWT_OK;
}

// Runs `count` of them from an offset into the arena, until one fails. A verifier follows each turn
// of a plain loop, so the eBPF program has its own.
UWT_INLINE enum uwt_status uwt_run_moves(struct uwt_stepper stepper, const struct uwt_arena* arena,
                                         uint64_t first, uint32_t count,
                                         const struct uwt_registers* regs,
                                         struct uwt_pending* pending)
#ifdef __bpf__
    ;
#else
{
  const struct uwt_move* list = (const struct uwt_move*)(arena->bytes + first);
  enum uwt_status status = UWT_OK;
  for (uint32_t i = 0; status == UWT_OK && i < count; ++i)
    status = uwt_run_move(stepper, list + i, regs, pending);
  return status;
}
#endif

// Replaces `regs` with the caller's. After any other status than UWT_OK they mean nothing.
// `moves` is the offset of that section in the arena, and `pending` is scratch space.
UWT_INLINE enum uwt_status uwt_execute(struct uwt_stepper stepper, const struct uwt_opcode* op,
                                       const struct uwt_arena* arena, const uint32_t* moves,
                                       struct uwt_registers* regs, struct uwt_pending* pending) {
  regs->after_call = op->command != UWT_SIGNAL;
  if (op->command == UWT_FROM_STACK) return uwt_step_plain(stepper, op, false, regs);
  if (op->command == UWT_FROM_LINK) return uwt_step_plain(stepper, op, true, regs);
  if (op->command == UWT_END) return UWT_ROOT;
  if (op->command == UWT_NONE) return UWT_NO_RULE;
  if (op->command == UWT_UNSUPPORTED) return UWT_UNSUPPORTED_RULE;

  enum uwt_status status = uwt_begin_moves(stepper, op, regs, pending);
  const uint64_t first = *moves + (uint64_t)uwt_first_move(op) * sizeof(struct uwt_move);
  if (status == UWT_OK)
    status = uwt_run_moves(stepper, arena, first, uwt_move_count(op), regs, pending);
  if (status == UWT_OK) *regs = pending->caller;
  return status;
}
