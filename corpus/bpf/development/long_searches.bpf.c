// A loop of frames around a binary search of 16 steps, whose bound shares a stack slot with its
// key.
#include "corpus/bpf/common.h"

INLINE const struct row* bisect(uint64_t pc, uint32_t high, bool stops_early) {
  uint32_t low = 0;
  for (int i = 0; i < 16 && !(stops_early && low + 1 >= high); ++i) {
    const uint32_t middle = (low + high) / 2;
    const struct row* row = bpf_map_lookup_elem(&rows, &middle);
    if (!row) break;
    if (row->pc <= pc) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return bpf_map_lookup_elem(&rows, &low);
}

INLINE int walk(bool stops_early) {
  BEGIN_TRACE(trace);
#pragma nounroll
  for (int i = 0; i < 24; ++i) {
    if (!apply_row(trace, bisect(trace->pc, trace->tail_calls, stops_early))) break;
  }
  return 0;
}

PROGRAM(every_step) { return walk(false); }
PROGRAM(until_the_bounds_meet) { return walk(true); }
