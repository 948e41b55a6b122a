// What the calibration programs share. They are only ever loaded, so their maps stay empty.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include <bpf/bpf_helpers.h>

#define INLINE static inline __attribute__((always_inline))
#define PROGRAM(name) SEC("perf_event") int name(struct bpf_perf_event_data* context)

#define MAP(name, kind, key_type, value_type, count) \
  struct {                                           \
    __uint(type, BPF_MAP_TYPE_##kind);               \
    __uint(max_entries, count);                      \
    __type(key, key_type);                           \
    __type(value, value_type);                       \
  } name SEC(".maps")

// Declares `name`, or ends the function if the map has no such key.
#define LOOKUP(type, name, map, key)           \
  type* name = bpf_map_lookup_elem(&map, key); \
  if (!name) return 0

char corpus_license[] SEC("license") = "Dual MIT/GPL";

// The start of the context on x86-64, where the kernels that we calibrate against run.
struct bpf_perf_event_data {
  uint64_t r15, r14, r13, r12, fp, others[11], pc, cs, flags, sp;
};

struct trace {
  uint64_t pc, sp, fp;
  uint32_t depth;
  uint32_t tail_calls;
  uint64_t pcs[256];
};
MAP(traces, PERCPU_ARRAY, uint32_t, struct trace, 1);

struct row {
  uint64_t pc;
  uint16_t cfa_offset;
  int16_t fp_offset;
  uint8_t from_fp;
};
MAP(rows, ARRAY, uint32_t, struct row, 1 << 16);

INLINE struct trace* current_trace(void) {
  const uint32_t zero = 0;
  return bpf_map_lookup_elem(&traces, &zero);
}

#define BEGIN_TRACE(name)               \
  struct trace* name = current_trace(); \
  if (!name) return 0

INLINE bool read_word(uint64_t* word, uint64_t address) {
  return bpf_probe_read_user(word, sizeof *word, (const void*)address) == 0;
}

// A binary search that makes a map lookup at each step.
INLINE const struct row* search_rows(uint64_t pc, uint32_t high, int steps) {
  uint32_t low = 0;
#pragma nounroll
  for (int i = 0; i < steps && low < high; ++i) {
    const uint32_t middle = (low + high) / 2;
    LOOKUP(const struct row, row, rows, &middle);
    if (row->pc <= pc) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const uint32_t found = low - 1;
  return bpf_map_lookup_elem(&rows, &found);
}

INLINE bool apply_row(struct trace* trace, const struct row* row) {
  if (!row) return false;
  trace->sp = (row->from_fp ? trace->fp : trace->sp) + row->cfa_offset;
  if (row->fp_offset && !read_word(&trace->fp, trace->sp + row->fp_offset)) return false;
  trace->pcs[trace->depth++ & 255] = trace->pc;
  return read_word(&trace->pc, trace->sp - 8);
}

INLINE bool table_step(struct trace* trace, int steps) {
  return apply_row(trace, search_rows(trace->pc, trace->tail_calls, steps));
}
