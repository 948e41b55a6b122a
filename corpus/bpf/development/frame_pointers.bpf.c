// Walks along a chain of frame pointers, in each kind of loop.
#include "corpus/bpf/common.h"

INLINE bool follow(struct trace* trace, uint64_t* fp, unsigned depth) {
  uint64_t frame[2];
  if (bpf_probe_read_user(frame, sizeof frame, (const void*)*fp) || frame[1] == 0) return false;
  trace->pcs[depth & 255] = frame[1];
  *fp = frame[0];
  return true;
}

PROGRAM(bounded) {
  BEGIN_TRACE(trace);
  uint64_t fp = context->fp;
#pragma nounroll
  for (unsigned i = 0; i < 127 && follow(trace, &fp, i); ++i) trace->depth = i;
  return 0;
}

PROGRAM(unrolled) {
  BEGIN_TRACE(trace);
  uint64_t fp = context->fp;
#pragma unroll
  for (unsigned i = 0; i < 32; ++i) {
    if (!follow(trace, &fp, i)) break;
  }
  return 0;
}

static long one_frame(uint32_t depth, struct trace** trace) {
  return !follow(*trace, &(*trace)->fp, depth);
}

PROGRAM(callback) {
  BEGIN_TRACE(trace);
  trace->fp = context->fp;
  bpf_loop(256, one_frame, &trace, 0);
  return 0;
}

PROGRAM(unbounded) {
  BEGIN_TRACE(trace);
  trace->fp = context->fp;
  while (follow(trace, &trace->fp, 0)) continue;
  return 0;
}

PROGRAM(onto_the_stack) {
  uint64_t pcs[40] = {};
  uint64_t fp = context->fp;
#pragma nounroll
  for (unsigned i = 0; i < 40; ++i) {
    if (!read_word(&pcs[i], fp + 8) || !read_word(&fp, fp)) break;
  }
  BEGIN_TRACE(trace);
  return bpf_probe_read_kernel(trace->pcs, sizeof pcs, pcs);
}
