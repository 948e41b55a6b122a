// Kfuncs, open-coded iterators and may_goto, which Linux 6.1 lacks.
#include "corpus/bpf/common.h"

struct task_struct {
  int pid;
} __attribute__((preserve_access_index));

extern struct task_struct* bpf_task_from_pid(int pid) __ksym;
extern void bpf_task_release(struct task_struct* task) __ksym;

// Headers that have this macro have the iterator too.
#ifndef bpf_for
struct bpf_iter_num {
  uint64_t opaque;
};
extern int bpf_iter_num_new(struct bpf_iter_num* iterator, int start, int end) __ksym;
extern int* bpf_iter_num_next(struct bpf_iter_num* iterator) __ksym;
extern void bpf_iter_num_destroy(struct bpf_iter_num* iterator) __ksym;
#endif

#define TRACEPOINT(name) SEC("tp_btf/sched_wakeup") int name(void* context)

#define REPEAT(name, count, body)        \
  struct bpf_iter_num name;              \
  bpf_iter_num_new(&name, 0, count);     \
  while (bpf_iter_num_next(&name)) body; \
  bpf_iter_num_destroy(&name)

// Older assemblers have no name for it. It skips the next instruction once time has run out.
INLINE bool may_go_on(void) {
  uint64_t result = 0;
  __asm__ volatile(".byte 0xe5, 0, 1, 0, 0, 0, 0, 0; %0 = 1" : "+r"(result));
  return result;
}

TRACEPOINT(kfuncs) {
  BEGIN_TRACE(trace);
#pragma nounroll
  for (int i = 0; i < 10; ++i) {
    struct task_struct* task = bpf_task_from_pid(trace->pcs[i]);
    if (!task) continue;
    trace->depth += task->pid;
    bpf_task_release(task);
  }
  return 0;
}

TRACEPOINT(iterator) {
  BEGIN_TRACE(trace);
  REPEAT(frames, 1000, if (!table_step(trace, 8)) break);
  return 0;
}

TRACEPOINT(nested_iterators) {
  BEGIN_TRACE(trace);
  uint64_t sum = 0;
  REPEAT(outer, 100, {
    REPEAT(inner, 100, if (read_word(&trace->pc, trace->sp)) sum += 3);
    ++sum;
  });
  trace->fp = sum;
  return 0;
}

// The count is an offset, so each of its values is a new state.
TRACEPOINT(iterator_with_an_index) {
  BEGIN_TRACE(trace);
  uint64_t count = 0;
  REPEAT(frames, 1000, {
    trace->pcs[count] = trace->pc;
    if (++count == 100) break;
  });
  return 0;
}

TRACEPOINT(may_goto) {
  BEGIN_TRACE(trace);
  while (may_go_on() && table_step(trace, 4)) continue;
  return 0;
}

TRACEPOINT(may_goto_with_a_counter) {
  BEGIN_TRACE(trace);
  uint64_t count = 0;
  while (may_go_on() && read_word(&trace->fp, trace->fp)) ++count;
  trace->pc = count;
  return 0;
}
