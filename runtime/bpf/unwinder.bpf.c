// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Unwinds the user stack of the current thread, and writes it to a ring buffer.
//
// What makes an unwinder slow is helper calls, so a frame normally makes none: rules come from a
// cache, tables are read in place from one large map value, and the stack is read a page at a time.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "runtime/bpf/unwinder.h"
#include "runtime/step.h"

char uwt_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct uwt_config config = {.arena_limit = 4096};

// Sidecars and lists of mappings. The loader sets the size, and writes through mmap.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, 4096 + UWT_ARENA_SLACK);
} arena SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4096);
  __type(key, uint32_t);
  __type(value, struct uwt_process);
} processes SEC(".maps");

// The loader sets the count to the number of possible CPUs.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(struct uwt_workspace));
} workspaces SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 16 << 20);
} stacks SEC(".maps");

struct walk {
  struct uwt_workspace* work;
  struct uwt_arena arena;
};

UWT_INLINE uint64_t load_word(const void* word, unsigned size) {
  return size == 4 ? *(const uint32_t*)word : *(const uint64_t*)word;
}

// Reads the word at `distance` from the window into work->word, and moves the window there if it is
// aligned. A window lies within a page, so it never runs off the mapped stack.
static __noinline long read_word_slowly(struct uwt_workspace* work, uint64_t distance,
                                        uint64_t size) {
  const uint64_t address = work->window_start + distance;
  work->word = 0;
  if (address & (size - 1)) return bpf_probe_read_user(&work->word, size, (void*)address);
  const uint64_t offset = address & (UWT_WINDOW_SIZE - size);
  const long failed = bpf_probe_read_user(work->window, UWT_WINDOW_SIZE, (void*)(address - offset));
  if (failed) {
    work->window_start = ~address;
    return failed;
  }
  work->window_start = address - offset;
  work->word = load_word((const uint8_t*)work->window + offset, size);
  return 0;
}

UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned word_size, uint64_t* word) {
  struct uwt_workspace* work = memory;
  uint64_t offset = address - work->window_start;
  UWT_OPAQUE(offset);
  uint64_t value;
  if (UWT_RARELY(offset > UWT_WINDOW_SIZE - word_size)) {
    if (read_word_slowly(work, offset, word_size)) return false;
    value = work->word;
  } else {
    UWT_OPAQUE(offset);
    value = load_word((const uint8_t*)work->window + offset, word_size);
    UWT_OPAQUE(value);
  }
  *word = value;
  return true;
}

static __noinline bool find_mapping(const struct walk* walk, uint64_t address) {
  struct uwt_workspace* work = walk->work;
  // The verifier forgets what goes through map memory, so it need not try every index.
  volatile uint32_t* first = &work->search_first;
  volatile uint32_t* count = &work->search_count;
  const void* item;
  *first = work->mappings;
  *count = work->mapping_count;
#pragma nounroll
  for (unsigned step = 0; step < UWT_MAPPING_BITS && *count > 1; ++step) {
    const uint32_t half = *count / 2;
    const uint64_t middle = *first + half * sizeof work->mapping;
    if (!uwt_reach(walk->arena, middle, &item)) return false;
    if (((const struct uwt_mapping*)item)->start <= address) *first = middle;
    *count -= half;
  }
  if (*count == 0 || !uwt_reach(walk->arena, *first, &item)) return false;
  work->mapping = *(const struct uwt_mapping*)item;
  return address - work->mapping.start < work->mapping.size;
}

UWT_INLINE long stop(struct uwt_workspace* work, enum uwt_status status) {
  work->stack.end = status;
  return 1;
}

// The cache holds the rules of return addresses. Any other PC gets a salt that no key was made
// with, and so misses without a test of its own. Keys of two generations coincide once in 2^64.
UWT_INLINE void choose_salt(struct uwt_workspace* work) {
  work->salt = work->regs.after_call ? work->generation_salt : ~work->generation_salt;
}

UWT_INLINE struct uwt_cached_rule* slot_for(struct uwt_workspace* work, uint64_t key) {
  return &work->cache[(uint32_t)key * 0x9e3779b1 >> (32 - UWT_CACHE_BITS)];
}

// Puts the rule for `address` into its slot, or returns 1 to end the walk.
static __noinline long fill_slot(const struct walk* walk, uint64_t address,
                                 struct uwt_cached_rule* rule, uint64_t key) {
  struct uwt_workspace* work = walk->work;
  if (UWT_RARELY(address - work->mapping.start >= work->mapping.size) &&
      !find_mapping(walk, address)) {
    return stop(work, UWT_NO_MODULE);
  }
  const struct uwt_view* view = &work->mapping.view;
  const struct uwt_opcode* opcode;
  if (!uwt_find_opcode(walk->arena, view, address - work->mapping.span_start, &opcode)) {
    return stop(work, UWT_NO_RULE);
  }
  __builtin_memcpy(__builtin_assume_aligned(&rule->opcode, 8), __builtin_assume_aligned(opcode, 8),
                   sizeof *opcode);
  rule->key = key;
  rule->moves = view->moves;
  return 0;
}

UWT_INLINE long execute(const struct walk* walk, const struct uwt_cached_rule* rule,
                        unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const struct uwt_stepper stepper = {work, word_size};
  const enum uwt_status status =
      uwt_execute(stepper, &rule->opcode, &walk->arena, &rule->moves, &work->regs, &work->pending);
  choose_salt(work);
  return status == UWT_OK ? 0 : stop(work, status);
}

// Out of line, so that the common step keeps its few values in registers.
static __noinline long execute_32(const struct walk* walk, const struct uwt_cached_rule* rule) {
  return execute(walk, rule, 4);
}
static __noinline long execute_64(const struct walk* walk, const struct uwt_cached_rule* rule) {
  return execute(walk, rule, 8);
}

UWT_INLINE long execute_slowly(const struct walk* walk, const struct uwt_cached_rule* rule,
                               unsigned word_size) {
  return word_size == 4 ? execute_32(walk, rule) : execute_64(walk, rule);
}

// An interrupted instruction has the rule of a return to the byte after its first.
UWT_INLINE long unwind_interrupted_frame(const struct walk* walk, unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const uint64_t key = (work->regs.pc + 1) ^ work->generation_salt;
  struct uwt_cached_rule* rule = slot_for(work, key);
  if (rule->key != key && fill_slot(walk, work->regs.pc, rule, key)) return 1;
  return execute_slowly(walk, rule, word_size);
}

// Returns 1 to end the walk.
UWT_INLINE long unwind_frame(uint64_t depth, const struct walk* walk, unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const uint64_t pc = work->regs.pc;
  work->stack.pcs[depth % UWT_MAX_FRAMES] = pc;
  const uint64_t key = pc ^ work->salt;
  struct uwt_cached_rule* rule = slot_for(work, key);
  UWT_OPAQUE(rule);
  if (rule->key != key) {
    if (UWT_RARELY(!work->regs.after_call)) return unwind_interrupted_frame(walk, word_size);
    long stopped = fill_slot(walk, pc - 1, rule, key);
    UWT_OPAQUE(stopped);
    if (stopped) return stopped;
  }
  if (UWT_RARELY(rule->opcode.command != UWT_FROM_STACK))
    return execute_slowly(walk, rule, word_size);
  const struct uwt_stepper stepper = {work, word_size};
  const enum uwt_status status = uwt_step_plain(stepper, &rule->opcode, false, &work->regs);
  return status == UWT_OK ? 0 : stop(work, status);
}

static long unwind_frame_32(uint64_t depth, const struct walk* walk) {
  return unwind_frame(depth, walk, 4);
}
static long unwind_frame_64(uint64_t depth, const struct walk* walk) {
  return unwind_frame(depth, walk, 8);
}

UWT_INLINE uint64_t kernel_register(const struct uwt_workspace* work, uint64_t offset,
                                    unsigned word_size) {
  const uint8_t* saved = (const uint8_t*)work->kernel_registers;
  return load_word(saved + (offset & (sizeof work->kernel_registers - word_size)), word_size);
}

// The registers that the thread had when it last left user space, wherever the sample caught it.
UWT_INLINE bool read_user_registers(struct uwt_workspace* work, const struct uwt_process* process,
                                    unsigned word_size) {
  const void* saved = (const void*)bpf_task_pt_regs(bpf_get_current_task_btf());
  const uint64_t size = process->kernel_registers_size % sizeof work->kernel_registers;
  if (bpf_probe_read_kernel(work->kernel_registers, size, saved)) return false;

  const unsigned count = process->register_count;
#pragma unroll
  for (unsigned i = 0; i < UWT_REGISTERS; ++i) {
    if (i % 8 == 0 && i >= count) break;
    work->regs.values[i] = kernel_register(work, process->register_offsets[i], word_size);
  }
  work->regs.valid = ((uint64_t)1 << count % 64) - 1;
  work->regs.pc_mask = process->pc_mask;
  if (word_size == 8) work->regs.pc_mask |= uwt_mask_up_to(work->regs.values[UWT_SP]);
  work->regs.pc = kernel_register(work, process->pc_offset, word_size) & work->regs.pc_mask;
  work->regs.vector_granules = process->vector_granules;
  work->regs.after_call = 0;
  return work->regs.values[UWT_SP] != 0;
}

UWT_INLINE void walk_stack(const struct walk* walk, const struct uwt_process* process,
                           unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  work->stack.end = UWT_NO_USER_STATE;
  if (!read_user_registers(work, process, word_size)) return;
  if (work->generation != process->generation) work->mapping.size = 0;
  work->generation = process->generation;
  const uint64_t spread = process->generation * 0x9e3779b97f4a7c15;
  work->generation_salt = (spread ^ spread >> 32) * 0xbf58476d1ce4e5b9;
  work->mappings = process->mappings;
  work->mapping_count = process->mapping_count;
  work->window_start = ~work->regs.values[UWT_SP];
  choose_salt(work);

  work->stack.end = UWT_DEPTH_LIMIT;
  work->stack.depth =
      bpf_loop(UWT_MAX_FRAMES, word_size == 4 ? unwind_frame_32 : unwind_frame_64, (void*)walk, 0);
  // A null address is in no module, so no frame has to pay for this test.
  if (work->stack.end == UWT_NO_MODULE && uwt_is_past_root(&work->regs)) {
    work->stack.end = UWT_ROOT;
    --work->stack.depth;
  }
}

// The process in the high half, and the thread in the low one.
UWT_INLINE uint64_t current_ids(void) {
  if (config.namespace_inode == 0) return bpf_get_current_pid_tgid();
  struct bpf_pidns_info ids;
  bpf_get_ns_current_pid_tgid(config.namespace_device, config.namespace_inode, &ids, sizeof ids);
  return (uint64_t)ids.tgid << 32 | ids.pid;
}

UWT_INLINE int sample(void) {
  const uint64_t ids = current_ids();
  const uint32_t pid = ids >> 32;
  const uint32_t cpu = bpf_get_smp_processor_id();
  const uint32_t zero = 0;
  const struct uwt_process* process = bpf_map_lookup_elem(&processes, &pid);
  struct uwt_workspace* work = bpf_map_lookup_elem(&workspaces, &cpu);
  const uint8_t* tables = bpf_map_lookup_elem(&arena, &zero);
  if (!work || !tables) return 0;

  work->stack.time = bpf_ktime_get_ns();
  work->stack.pid = pid;
  work->stack.tid = ids;
  work->stack.generation = process ? process->generation : 0;
  work->stack.depth = 0;
  work->stack.end = UWT_NO_MODULE;
  const struct walk walk = {work, {tables, config.arena_limit}};
  if (process && process->word_size == 4) {
    walk_stack(&walk, process, 4);
  } else if (process) {
    walk_stack(&walk, process, 8);
  }

  uint64_t size = offsetof(struct uwt_stack, pcs) + work->stack.depth * sizeof(uint64_t);
  UWT_OPAQUE(size);
  // Waking the reader takes an interrupt, which costs more than a whole walk. It uses a timer.
  if (size > sizeof work->stack ||
      bpf_ringbuf_output(&stacks, &work->stack, size, BPF_RB_NO_WAKEUP))
    ++work->lost_samples;
  return 0;
}

SEC("perf_event")
int on_sample(void* context) { return sample(); }

// The same, for BPF_PROG_TEST_RUN, which cannot run a perf_event program.
SEC("raw_tp")
int on_request(void* context) { return sample(); }
