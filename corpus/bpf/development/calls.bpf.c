// Static and global functions, callbacks and tail calls, and the limits on a chain of calls.
#include "corpus/bpf/common.h"

static __noinline int static_step(struct trace* trace) { return table_step(trace, 12); }
__noinline int global_step(struct trace* trace) { return trace && table_step(trace, 12); }

#define WALK_WITH(step, frames) \
  BEGIN_TRACE(trace);           \
  _Pragma("nounroll") for (int i = 0; i < (frames) && step(trace); ++i) continue

PROGRAM(static_function) {
  WALK_WITH(static_step, 20);
  return 0;
}

PROGRAM(global_function) {
  WALK_WITH(global_step, 127);
  return 0;
}

struct cursor {
  struct trace* trace;
  uint64_t frames;
};

static long counted_step(uint32_t index, struct cursor* cursor) {
  if (!table_step(cursor->trace, 16)) return 1;
  ++cursor->frames;
  return 0;
}

PROGRAM(callback_with_counter) {
  BEGIN_TRACE(trace);
  struct cursor cursor = {trace, 0};
  bpf_loop(200, counted_step, &cursor, 0);
  return cursor.frames;
}

MAP(programs, PROG_ARRAY, uint32_t, uint32_t, 1);

PROGRAM(tail_calls) {
  WALK_WITH(static_step, 4);
  if (trace->tail_calls++ < 30) bpf_tail_call(context, &programs, 0);
  return 0;
}

#define LINK(name, bytes, next)           \
  static __noinline int name(int value) { \
    volatile uint8_t buffer[bytes];       \
    uint64_t start = (uint64_t)buffer;    \
    __asm__ volatile("" : "+r"(start));   \
    *(volatile uint8_t*)start = value;    \
    return next(value + 1) + buffer[0];   \
  }
LINK(deep_1, 8, )
LINK(deep_2, 8, deep_1)
LINK(deep_3, 8, deep_2)
LINK(deep_4, 8, deep_3)
LINK(deep_5, 8, deep_4)
LINK(deep_6, 8, deep_5)
LINK(deep_7, 8, deep_6)
LINK(deep_8, 8, deep_7)
PROGRAM(eight_frames) { return deep_7(context->pc); }
PROGRAM(nine_frames) { return deep_8(context->pc); }

LINK(wide_1, 200, )
LINK(wide_2, 200, wide_1)
LINK(wide_3, 200, wide_2)
PROGRAM(stack_within) { return wide_2(context->pc); }
PROGRAM(stack_beyond) { return wide_3(context->pc); }

// 6.1 rounds each frame up to 32 bytes, and 6.12 to 16.
LINK(odd_1, 104, )
LINK(odd_2, 104, odd_1)
LINK(odd_3, 104, odd_2)
LINK(odd_4, 136, odd_3)
PROGRAM(stack_by_rounding) { return odd_4(context->pc); }
