// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
// From an address to its opcode. The host library and the eBPF program both compile this.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/format.h"

#define UWT_INLINE static inline __attribute__((always_inline))

// Where tables lie. The host checks every index when it opens a sidecar. The kernel's verifier
// cannot know that, so under eBPF each offset is also compared with a limit that it does know.
struct uwt_arena {
  const uint8_t* bytes;
  uint64_t limit;
};

UWT_INLINE bool uwt_reach(struct uwt_arena arena, uint64_t offset, const void** item) {
#ifdef __bpf__
  // The barriers make clang use the very register that was compared.
  __asm__ volatile("" : "+r"(offset));
  if (offset > arena.limit) return false;
  __asm__ volatile("" : "+r"(offset));
#endif
  *item = arena.bytes + offset;
  return true;
}

// One span of one table: offsets into the arena, and the shifts ready to use.
struct uwt_view {
  uint32_t pages;  // of the span's first page
  uint32_t keys;
  uint32_t tails;
  uint32_t patterns;
  uint32_t chains;
  uint32_t opcodes;
  uint32_t moves;
  uint32_t opcode_count;
  uint8_t code_shift;
  uint8_t page_shift;
  uint8_t id_shift;  // 16 - page_shift: the bits of a key that belong to the id
  uint8_t unused;
  uint32_t id_mask;  // (1 << id_shift) - 1
};

UWT_INLINE uint32_t uwt_count_bits(uint32_t bits) {
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

// Of the `count` keys at `keys`, the last that is below `bound`, in bytes from the first, which is
// taken to be below it and is not read. This is a uniform binary search: after one uneven probe,
// every stride is a constant. No branch depends on a key, so the verifier has few paths to walk.
UWT_INLINE uint64_t uwt_search(const uint16_t* keys, uint64_t count, uint64_t bound) {
  const uint8_t* found = (const uint8_t*)keys;
#pragma GCC unroll 16
  for (uint64_t half = 1 << UWT_MAX_PAGE_SHIFT; half > 0; half /= 2) {
    if (count <= half) continue;
    const uint64_t stride = (count - half) * sizeof *keys;
    int64_t below = (int64_t)(*(const uint16_t*)(found + stride) - bound) >> 63;
    __asm__("" : "+r"(below));
    found += (uint64_t)below & stride;
    count = half;
  }
  return found - (const uint8_t*)keys;
}

// `offset` is from the start of the view's span, and lies within it.
UWT_INLINE const struct uwt_opcode* uwt_find_opcode(struct uwt_arena arena,
                                                    const struct uwt_view* view, uint64_t offset) {
  const void* item;
  const uint64_t position = offset >> view->code_shift;
  if (!uwt_reach(arena, view->pages + (position >> view->page_shift) * 4, &item)) return NULL;
  const uint32_t* page = (const uint32_t*)item;

  // The search starts one entry early: that one's last row runs on into this page.
  uint64_t entry = (uint64_t)page[0] - 1;
  const uint64_t count = page[1] - entry;
  if (count > 2 << UWT_MAX_PAGE_SHIFT) return NULL;
  if (!uwt_reach(arena, view->keys + entry * 2, &item)) return NULL;
  const uint64_t wanted = (uint16_t)(position << view->id_shift) | view->id_mask;
  const uint64_t skipped = uwt_search((const uint16_t*)item, count, wanted + 1);
  entry += skipped / 2;

  if (!uwt_reach(arena, view->keys + entry * 2, &item)) return NULL;
  const uint64_t key = *(const uint16_t*)item;
  if (!uwt_reach(arena, view->tails + entry, &item)) return NULL;
  uint64_t id = (key & view->id_mask) << 8 | *(const uint8_t*)item;

  if (id >= view->opcode_count) {
    if (!uwt_reach(arena, view->patterns + (id - view->opcode_count) * 8, &item)) return NULL;
    const struct uwt_pattern* pattern = (const struct uwt_pattern*)item;
    uint32_t passed = pattern->changes;
    const uint64_t distance = (wanted - key) >> view->id_shift;
    if (skipped != 0 && distance < UWT_PATTERN_SPAN) passed <<= UWT_PATTERN_SPAN - 1 - distance;
    const uint64_t link = pattern->chain + uwt_count_bits(passed) - 1;
    if (!uwt_reach(arena, view->chains + link * 2, &item)) return NULL;
    id = *(const uint16_t*)item;
  }
  if (!uwt_reach(arena, view->opcodes + id * sizeof(struct uwt_opcode), &item)) return NULL;
  return (const struct uwt_opcode*)item;
}

UWT_INLINE uint32_t uwt_first_move(const struct uwt_opcode* op) {
  return op->moves >> UWT_MOVE_COUNT_BITS;
}

UWT_INLINE uint32_t uwt_move_count(const struct uwt_opcode* op) {
  return op->moves & ((1 << UWT_MOVE_COUNT_BITS) - 1);
}
