// Other things that profilers do with a stack.
#include "corpus/bpf/common.h"

MAP(counts, HASH, uint64_t, uint64_t, 1024);

PROGRAM(hash_and_count) {
  BEGIN_TRACE(trace);
  const long size = bpf_get_stack(context, trace->pcs, sizeof trace->pcs, BPF_F_USER_STACK);
  uint64_t hash = 0xcbf29ce484222325;
  for (long i = 0; i < 256 && i * 8 < size; ++i) hash = (hash ^ trace->pcs[i]) * 0x100000001b3;
  const uint64_t one = 1;
  uint64_t* count = bpf_map_lookup_elem(&counts, &hash);
  if (!count) return bpf_map_update_elem(&counts, &hash, &one, BPF_NOEXIST) != 0;
  __sync_fetch_and_add(count, 1);
  return 0;
}

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} events SEC(".maps");

PROGRAM(scan_into_ring) {
  uint64_t* found = bpf_ringbuf_reserve(&events, 16 * sizeof *found, 0);
  if (!found) return 0;
  unsigned count = 0;
  for (unsigned slot = 0; slot < 64 && count < 16; ++slot) {
    uint64_t word;
    if (read_word(&word, context->sp + slot * 8) && word - 0x400000 < 0x200000)
      found[count++] = word;
  }
  bpf_ringbuf_submit(found, 0);
  return 0;
}

PROGRAM(interpreter_names) {
  BEGIN_TRACE(trace);
  for (int depth = 0; depth < 24 && read_word(&trace->fp, trace->fp); ++depth) {
    char name[32];
    const long length = bpf_probe_read_user_str(name, sizeof name, (const char*)trace->fp + 24);
    uint64_t key = 0;
    for (int i = 0; i < 32 && i < length && name[i] != '.'; ++i) key = key * 31 + name[i];
    trace->pcs[depth] = key;
  }
  return 0;
}

PROGRAM(expression_machine) {
  BEGIN_TRACE(trace);
  uint64_t stack[4] = {};
  unsigned top = 0;
  for (int i = 0; i < 20; ++i) {
    const uint64_t op = trace->pcs[i];
    switch (op & 7) {
      case 0: return stack[top & 3] != 0;
      case 1: stack[++top & 3] = op >> 8; break;
      case 2: --top, stack[top & 3] += stack[(top + 1) & 3]; break;
      case 3: read_word(&stack[top & 3], stack[top & 3]); break;
      default: stack[top & 3] &= op;
    }
  }
  return 0;
}

struct table {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1024);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(struct row));
};
struct {
  __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
  __uint(max_entries, 16);
  __type(key, uint64_t);
  __array(values, struct table);
} tables SEC(".maps");

const volatile int frames_to_walk = 12;
const volatile bool logs = false;

PROGRAM(table_for_each_module) {
  BEGIN_TRACE(trace);
  for (int frame = 0; frame < frames_to_walk; ++frame) {
    const uint64_t module = trace->pc >> 32;
    LOOKUP(void, table, tables, &module);
    uint32_t index = 0;
    for (uint32_t count = trace->depth, step = 0; step < 10 && count > 1;
         ++step, count -= count / 2) {
      const uint32_t probe = index + count / 2;
      const struct row* row = bpf_map_lookup_elem(table, &probe);
      if (!row) return 0;
      if (row->pc <= trace->pc) index = probe;
    }
    if (logs) bpf_printk("row %u", index);
    if (!apply_row(trace, bpf_map_lookup_elem(table, &index))) break;
  }
  return 0;
}

__noinline int find_index(uint64_t pc, uint32_t count) {
  const struct row* row = search_rows(pc, count, 18);
  return row ? row->cfa_offset : -1;
}

__noinline int pop_frame(struct trace* trace) {
  if (!trace) return 0;
  const int size = find_index(trace->pc, trace->depth);
  return size >= 0 && read_word(&trace->pc, (trace->sp += size) - 8);
}

static long pop_or_stop(uint32_t index, struct trace** trace) {
  long stop = !pop_frame(*trace);
  __asm__ volatile("" : "+r"(stop));
  return stop & 1;  // the kernel must see that it is 0 or 1
}

PROGRAM(globals_under_callback) {
  BEGIN_TRACE(trace);
  return bpf_loop(512, pop_or_stop, &trace, 0) < 0;
}

static long add_word(uint32_t index, uint64_t* sum) {
  uint64_t word;
  if (!read_word(&word, *sum + index)) return 1;
  *sum += word;
  return 0;
}

static long add_page(uint32_t index, uint64_t* sum) { return bpf_loop(64, add_word, sum, 0) < 64; }

PROGRAM(nested_callbacks) {
  uint64_t sum = context->sp;
  bpf_loop(16, add_page, &sum, 0);
  return sum != 0;
}

PROGRAM(insertion_sort) {
  BEGIN_TRACE(trace);
  for (int i = 1; i < 48; ++i) {
    const uint64_t pc = trace->pcs[i];
    int j = i;
    for (; j > 0 && trace->pcs[(j - 1) & 255] > pc; --j)
      trace->pcs[j & 255] = trace->pcs[(j - 1) & 255];
    trace->pcs[j & 255] = pc;
  }
  return 0;
}

PROGRAM(long_checksum) {
  BEGIN_TRACE(trace);
#pragma nounroll
  for (uint32_t i = 0; i < 150000; ++i)
    trace->pc = trace->pc * 33 + ((volatile uint64_t*)trace->pcs)[i & 255];
  return 0;
}

PROGRAM(long_scan) {
  uint64_t word = 0;
#pragma nounroll
  for (uint32_t i = 0; i < 9000; ++i) {
    if (!read_word(&word, context->sp + i * 8) || word == context->pc) break;
  }
  return word != 0;
}

MAP(stages, PROG_ARRAY, uint32_t, uint32_t, 2);

static __noinline int next_stage(struct bpf_perf_event_data* context, uint64_t pc) {
  bpf_tail_call(context, &stages, pc & 1);
  return pc > 0;
}

PROGRAM(tail_call_above_large_frame) {
  uint64_t words[36];
  bpf_probe_read_user(words, sizeof words, (const void*)context->sp);
  return next_stage(context, words[0]) + 1;
}

static __noinline int sum_window(uint64_t address) {
  uint64_t words[40];
  bpf_probe_read_user(words, sizeof words, (const void*)address);
  return words[0] + words[39];
}

PROGRAM(two_windows) {
  uint64_t words[32];
  bpf_probe_read_user(words, sizeof words, (const void*)context->sp);
  return sum_window(words[31]);
}
