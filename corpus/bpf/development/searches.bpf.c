// Binary searches, through map lookups and over flat arrays.
#include "corpus/bpf/common.h"

INLINE int walk(int frames, int steps) {
  BEGIN_TRACE(trace);
#pragma nounroll
  for (int i = 0; i < frames && table_step(trace, steps); ++i) continue;
  return 0;
}

PROGRAM(one_search) { return walk(1, 16); }
PROGRAM(five_frames) { return walk(5, 16); }
PROGRAM(thirty_frames) { return walk(30, 12); }
PROGRAM(too_many_branches) { return walk(250, 20); }

PROGRAM(known_bounds) {
  BEGIN_TRACE(trace);
  return apply_row(trace, search_rows(trace->pc, 200, 8));
}

struct keys {
  uint32_t count;
  uint32_t keys[1 << 16];
};
MAP(flat, ARRAY, uint32_t, struct keys, 1);

// The index is an offset, so the verifier follows every value that it can take.
INLINE int halve(uint32_t key, uint32_t size) {
  const uint32_t zero = 0;
  LOOKUP(const struct keys, table, flat, &zero);
  uint32_t index = 0;
#pragma nounroll
  for (uint32_t stride = size / 2; stride > 0; stride /= 2) {
    if (table->keys[(index + stride) & 0xffff] <= key) index += stride;
  }
  return table->keys[index & 0xffff];
}

PROGRAM(flat_small) { return halve(context->pc, 1 << 8); }
PROGRAM(flat_too_long) { return halve(context->pc, 1 << 16); }

PROGRAM(flat_unknown_count) {
  const uint32_t zero = 0;
  LOOKUP(const struct keys, table, flat, &zero);
  uint32_t low = 0;
  uint32_t high = table->count;
#pragma nounroll
  for (int i = 0; i < 6 && low < high; ++i) {
    const uint32_t middle = (low + high) / 2;
    if (table->keys[middle & 0xffff] <= context->pc) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// It has no branch, but 6.12 makes one of each mask.
PROGRAM(flat_with_masks) {
  const uint32_t zero = 0;
  LOOKUP(const struct keys, table, flat, &zero);
  const uint32_t* key = table->keys;
#pragma unroll
  for (uint32_t stride = 128; stride > 0; stride /= 2) {
    int64_t mask = ((int64_t)key[stride] - table->count) >> 63;
    __asm__ volatile("" : "+r"(mask));
    key = (const uint32_t*)((const char*)key + (mask & stride * sizeof *key));
  }
  return *key;
}
