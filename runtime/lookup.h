// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
// From an address to its opcode. The host library and the eBPF program both compile this.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/format.h"

#define UWT_INLINE static inline __attribute__((always_inline))

#define UWT_RARELY(condition) __builtin_expect(!!(condition), 0)

// Makes the compiler forget what it knows of a variable, and so keep the code around it as written.
#define UWT_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

// Where tables lie. The host checks every index when it opens a sidecar. The kernel's verifier
// cannot know that, so under eBPF each offset is also compared with a limit that it does know.
struct uwt_arena {
  const uint8_t* bytes;
  uint64_t limit;
};

UWT_INLINE bool uwt_reach(struct uwt_arena arena, uint64_t offset, const void** item) {
#ifdef __bpf__
  UWT_OPAQUE(offset);
  if (UWT_RARELY(offset > arena.limit)) return false;
  UWT_OPAQUE(offset);
#endif
  *item = arena.bytes + offset;
  return true;
}

// One span of one table: offsets into the arena, and the shifts ready to use.
struct uwt_view {
  uint32_t pages;  // of the span's first page
  uint32_t keys;
  uint32_t tails;
  uint32_t patterns;  // of where the pattern with id 0 would be, modulo 2^32
  uint32_t chains;
  uint32_t opcodes;
  uint32_t moves;
  uint32_t opcode_count;
  uint8_t page_bits;  // page_shift + code_shift
  uint8_t id_bits;    // 16 - page_shift: the part of a key that belongs to the id
  uint8_t key_shift;  // id_bits - code_shift
  uint8_t unused;
  uint32_t id_mask;  // (1 << id_bits) - 1
};

// A pattern is a run of rows, such as a prologue. Its low 16 bits are the index of its first opcode
// in the chains. Above them, 3 bits for each position from 1 to 16 say which row holds there.
UWT_INLINE uint32_t uwt_pattern_link(uint64_t pattern, uint64_t position) {
  uint64_t rows = pattern >> 16;
  UWT_OPAQUE(rows);
  return (uint16_t)pattern + (rows << 3 >> position * 3 & 7);
}

// Moves `stride` keys on, if the key there is below `bound`. It has no branch, which a CPU would
// mispredict and which would double the verifier's paths. The mask is the high half of a
// difference: given a mask that is known to be 0 or -1, Linux 6.12 tries both.
UWT_INLINE const uint16_t* uwt_probe(const uint16_t* key, uint64_t stride, uint64_t bound) {
  uint64_t below = key[stride] - bound;
  UWT_OPAQUE(below);
  below >>= 32;
  UWT_OPAQUE(below);
  return (const uint16_t*)((const uint8_t*)key + (below & stride * sizeof *key));
}

// The last of the `count` keys after `key` that is below `bound`, or else `key`. This is a uniform
// binary search: after one uneven probe, every stride is a constant.
UWT_INLINE const uint16_t* uwt_search(const uint16_t* key, uint64_t count, uint64_t bound) {
#define UWT_LEVEL(stride, higher_levels)               \
  if (count < (uint64_t)(stride) * 2) {                \
    key = uwt_probe(key, count + 1 - (stride), bound); \
  } else {                                             \
    higher_levels;                                     \
    key = uwt_probe(key, stride, bound);               \
  }
#define UWT_4_LEVELS(s, higher) \
  UWT_LEVEL(s, UWT_LEVEL((s) * 2, UWT_LEVEL((s) * 4, UWT_LEVEL((s) * 8, higher))))
  UWT_4_LEVELS(1, UWT_4_LEVELS(16, UWT_4_LEVELS(256, key = uwt_probe(key, 1, bound))))
  return key;
}

// `offset` is from the start of the view's span, and lies within it.
UWT_INLINE bool uwt_find_opcode(struct uwt_arena arena, const struct uwt_view* view,
                                uint64_t offset, const struct uwt_opcode** opcode) {
  const void* item;
  if (!uwt_reach(arena, view->pages + (offset >> view->page_bits) * 4, &item)) return false;
  const uint64_t before = ((const uint32_t*)item)[0];
  const uint64_t count = ((const uint32_t*)item)[1] - before;

  // The search starts at the entry before the page, whose last row runs on into it.
  if (!uwt_reach(arena, view->keys + before * 2, &item)) return false;
  const uint64_t bound = ((uint16_t)(offset << view->key_shift) | view->id_mask) + 1;
  const uint16_t* key = uwt_search((const uint16_t*)item, count, bound);
  const uint64_t passed = (uint64_t)((const uint8_t*)key - (const uint8_t*)item) / 2;
  if (!uwt_reach(arena, view->tails + before + passed, &item)) return false;
  uint32_t id = (*key & view->id_mask) << 8 | *(const uint8_t*)item;

  if (id >= view->opcode_count) {
    uint64_t position = (bound - 1 - *key) >> view->id_bits;
    if (position > UWT_PATTERN_REACH) position = UWT_PATTERN_REACH;
    UWT_OPAQUE(position);
    if (passed == 0) position = UWT_PATTERN_REACH;
    UWT_OPAQUE(position);
    if (!uwt_reach(arena, (uint32_t)(view->patterns + id * 8), &item)) return false;
    const uint32_t link = uwt_pattern_link(*(const uint64_t*)item, position);
    if (!uwt_reach(arena, (uint32_t)(view->chains + link * 2), &item)) return false;
    id = *(const uint16_t*)item;
  }
  if (!uwt_reach(arena, view->opcodes + id * sizeof **opcode, &item)) return false;
  *opcode = (const struct uwt_opcode*)item;
  return true;
}

UWT_INLINE uint32_t uwt_first_move(const struct uwt_opcode* op) {
  return op->moves >> UWT_MOVE_COUNT_BITS;
}

UWT_INLINE uint32_t uwt_move_count(const struct uwt_opcode* op) {
  return op->moves & ((1 << UWT_MOVE_COUNT_BITS) - 1);
}
