// Nearly every frame needs only the stack pointer and the frame pointer, and its rule fits in 32
// bits. With its address, that is one word, which threads can share without a lock.
#pragma once

#include <stdbool.h>

#include "runtime/format.h"

struct uwt_shortcut {
  uint32_t address;
  uint8_t fp_depth : 7;  // in words below the CFA, or zero if the frame pointer is unchanged
  uint8_t from_fp : 1;   // the base is the frame pointer, not the stack pointer
  uint8_t ra_depth;      // zero if the frame needs an ordinary step
  union {
    uint16_t offset;  // of the CFA from the base
    uint16_t opcode;  // for that step
  };
};

// How far below the CFA a move loads from, in words. Zero if it does anything else.
static inline uint32_t uwt_depth_of(const struct uwt_move* move, int word_size) {
  const bool is_slot = move->load && move->base == UWT_CFA && move->addend == 0 &&
                       move->index == 0 && move->offset < 0 && move->offset % word_size == 0;
  return is_slot ? -(int64_t)move->offset / word_size : 0;
}

// Sets the rule in `shortcut` from an opcode and its uwt_moves_of(), or else returns false.
static inline bool uwt_shorten(const struct uwt_opcode* op, const struct uwt_move* moves,
                               unsigned count, int word_size, struct uwt_shortcut* shortcut) {
  if ((op->command != UWT_FROM_STACK && op->command != UWT_BY_MOVES) || op->base > UWT_FP)
    return false;
  uint32_t ra_depth = 0;
  uint32_t fp_depth = 0;
  for (const struct uwt_move* move = moves; move < moves + count; ++move) {
    if (move->target == UWT_SP || move->target == UWT_CFA) return false;
    if (move->target == UWT_PC) ra_depth = uwt_depth_of(move, word_size);
    if (move->target == UWT_FP) fp_depth = uwt_depth_of(move, word_size);
  }
  const bool fits = op->offset >= (op->base == UWT_SP ? 1 : 0) && op->offset <= UINT16_MAX &&
                    ra_depth <= UINT8_MAX && fp_depth <= INT8_MAX;
  if (!fits || ra_depth == 0 || (fp_depth == 0 && (op->kept & 1U << UWT_FP) == 0)) return false;
  shortcut->fp_depth = fp_depth;
  shortcut->from_fp = op->base == UWT_FP;
  shortcut->ra_depth = ra_depth;
  shortcut->offset = op->offset;
  return true;
}
