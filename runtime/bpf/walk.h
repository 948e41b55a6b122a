// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Walks the user stack of the current thread, for any eBPF program that includes this:
//
//   const struct uwt_stack* stack = uwt_user_stack();
//   if (!stack) return 0;
//   bpf_ringbuf_output(&your_ring, (void*)stack, uwt_stack_size(stack), 0);
//   uwt_release_stack(stack);
//
// unspool_bpf.h loads the maps that this brings.
//
// What makes an unwinder slow is helper calls, so a frame normally makes none: rules come from a
// cache, tables are read in place from one large map value, and the stack is read a page at a time.
#pragma once

#include "runtime/bpf/files.h"
#include "runtime/bpf/workspace.h"
#include "runtime/step.h"

struct uwt_walk {
  struct uwt_workspace* work;
  struct uwt_arena arena;
};

// Passed by value from memory, clang 14 copies it a byte at a time, and the verifier loses the
// pointer.
UWT_INLINE struct uwt_arena uwt_arena_at(const struct uwt_arena* arena) {
  return (struct uwt_arena){arena->bytes, arena->limit};
}

// Reads the word at `distance` from the window into work->word, and moves the window there if it is
// aligned. A window lies within a page, so it never runs off the mapped stack.
static __noinline long uwt_read_word_slowly(struct uwt_workspace* work, uint64_t distance,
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
  work->word = uwt_load_word((const uint8_t*)work->window + offset, size);
  return 0;
}

UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned word_size, uint64_t* word) {
  struct uwt_workspace* work = memory;
  uint64_t offset = address - work->window_start;
  UWT_OPAQUE(offset);
  uint64_t value;
  if (UWT_RARELY(offset > UWT_WINDOW_SIZE - word_size)) {
    if (uwt_read_word_slowly(work, offset, word_size)) return false;
    value = work->word;
  } else {
    UWT_OPAQUE(offset);
    value = uwt_load_word((const uint8_t*)work->window + offset, word_size);
    UWT_OPAQUE(value);
  }
  *word = value;
  return true;
}

UWT_INLINE long uwt_run_one_move(uint64_t index, const struct uwt_walk* walk, unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const struct uwt_stepper stepper = {work, word_size};
  const void* move;
  enum uwt_status status = UWT_NO_RULE;
  if (uwt_reach(uwt_arena_at(&walk->arena), work->moves + index * sizeof(struct uwt_move), &move))
    status = uwt_run_move(stepper, move, &work->regs, &work->pending);
  if (status == UWT_OK) return 0;
  work->move_status = status;
  return 1;
}

static long uwt_run_move_32(uint64_t index, const struct uwt_walk* walk) {
  return uwt_run_one_move(index, walk, 4);
}
static long uwt_run_move_64(uint64_t index, const struct uwt_walk* walk) {
  return uwt_run_one_move(index, walk, 8);
}

// `arena` is that of a uwt_walk, and the last two are of its workspace.
UWT_INLINE enum uwt_status uwt_run_moves(struct uwt_stepper stepper, const struct uwt_arena* arena,
                                         uint64_t first, uint32_t count,
                                         const struct uwt_registers* regs,
                                         struct uwt_pending* pending) {
  struct uwt_workspace* work = stepper.memory;
  work->moves = first;
  work->move_status = UWT_OK;
  void* walk = (uint8_t*)arena - offsetof(struct uwt_walk, arena);
  bpf_loop(count, stepper.word_size == 4 ? uwt_run_move_32 : uwt_run_move_64, walk, 0);
  return work->move_status;
}

static __noinline bool uwt_find_mapping(const struct uwt_walk* walk, uint64_t address) {
  struct uwt_workspace* work = walk->work;
  // The verifier forgets what goes through map memory, so it need not try every index.
  volatile uint32_t* first = &work->search_first;
  volatile uint32_t* count = &work->search_count;
  volatile uint64_t* shift = &work->file_shift;
  if (UWT_RARELY(work->is_stranger)) {
    work->file_address = uwt_file_address(address);
    *shift = work->file_address - address;
  }
  const uint64_t wanted = address + *shift;
  const void* item;
  *first = work->mappings;
  *count = work->mapping_count;
#pragma nounroll
  for (unsigned step = 0; step < UWT_MAPPING_BITS && *count > 1; ++step) {
    const uint32_t half = *count / 2;
    const uint64_t middle = *first + half * sizeof work->mapping;
    if (!uwt_reach(uwt_arena_at(&walk->arena), middle, &item)) return false;
    if (((const struct uwt_mapping*)item)->start <= wanted) *first = middle;
    *count -= half;
  }
  if (*count == 0 || !uwt_reach(uwt_arena_at(&walk->arena), *first, &item)) return false;
  work->mapping = *(const struct uwt_mapping*)item;
  work->mapping.start -= *shift;
  work->mapping.span_start -= *shift;
  return address - work->mapping.start < work->mapping.size;
}

UWT_INLINE long uwt_stop(struct uwt_workspace* work, enum uwt_status status) {
  work->stack.end = status;
  return 1;
}

// The cache holds the rules of return addresses. Any other PC gets a salt that no key was made
// with, and so misses without a test of its own. Keys of two generations coincide once in 2^64.
UWT_INLINE void uwt_choose_salt(struct uwt_workspace* work) {
  work->salt = work->regs.after_call ? work->generation_salt : ~work->generation_salt;
}

// The workspace as if it began `bytes` later, so that element 0 of an array in it is the one
// wanted. A load then adds the array's offset for nothing, which saves a frame three instructions.
UWT_INLINE struct uwt_workspace* uwt_shifted(struct uwt_workspace* work, uint64_t bytes) {
  __asm__("%0 += %1" : "+r"(bytes) : "r"(work));
  return (struct uwt_workspace*)bytes;
}

UWT_INLINE struct uwt_workspace* uwt_shift_to_slot(struct uwt_workspace* work, uint64_t key) {
  const uint64_t index = (uint32_t)key * 0x9e3779b1 >> (32 - UWT_CACHE_BITS);
  return uwt_shifted(work, index * sizeof *work->cache);
}

// For a call. Written so, the address is not worked out on the paths that make none.
UWT_INLINE struct uwt_cached_rule* uwt_slot_of(struct uwt_workspace* shifted) {
  __asm__ volatile("%0 += %1" : "+r"(shifted) : "i"(offsetof(struct uwt_workspace, cache)));
  return (struct uwt_cached_rule*)shifted;
}

// Puts the rule for `address` into its slot, or returns 1 to end the walk.
static __noinline long uwt_fill_slot(const struct uwt_walk* walk, uint64_t address,
                                     struct uwt_cached_rule* rule, uint64_t key) {
  struct uwt_workspace* work = walk->work;
  if (UWT_RARELY(address - work->mapping.start >= work->mapping.size) &&
      !uwt_find_mapping(walk, address)) {
    return uwt_stop(work, UWT_NO_MODULE);
  }
  const struct uwt_view* view = &work->mapping.view;
  const struct uwt_opcode* opcode;
  if (!uwt_find_opcode(uwt_arena_at(&walk->arena), view, address - work->mapping.span_start,
                       &opcode)) {
    return uwt_stop(work, UWT_NO_RULE);
  }
  __builtin_memcpy(__builtin_assume_aligned(&rule->opcode, 8), __builtin_assume_aligned(opcode, 8),
                   sizeof *opcode);
  rule->key = key;
  rule->moves = view->moves;
  return 0;
}

UWT_INLINE long uwt_follow_rule(const struct uwt_walk* walk, const struct uwt_cached_rule* rule,
                                unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const struct uwt_stepper stepper = {work, word_size};
  const enum uwt_status status =
      uwt_execute(stepper, &rule->opcode, &walk->arena, &rule->moves, &work->regs, &work->pending);
  uwt_choose_salt(work);
  return status == UWT_OK ? 0 : uwt_stop(work, status);
}

// Out of line, so that the common step keeps its few values in registers.
static __noinline long uwt_follow_rule_32(const struct uwt_walk* walk,
                                          const struct uwt_cached_rule* rule) {
  return uwt_follow_rule(walk, rule, 4);
}
static __noinline long uwt_follow_rule_64(const struct uwt_walk* walk,
                                          const struct uwt_cached_rule* rule) {
  return uwt_follow_rule(walk, rule, 8);
}

UWT_INLINE long uwt_follow_rule_slowly(const struct uwt_walk* walk,
                                       const struct uwt_cached_rule* rule, unsigned word_size) {
  return word_size == 4 ? uwt_follow_rule_32(walk, rule) : uwt_follow_rule_64(walk, rule);
}

// An interrupted instruction has the rule of a return to the byte after its first.
UWT_INLINE long uwt_unwind_interrupted_frame(const struct uwt_walk* walk, unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const uint64_t key = (work->regs.pc + 1) ^ work->generation_salt;
  struct uwt_cached_rule* rule = uwt_shift_to_slot(work, key)->cache;
  if (rule->key != key && uwt_fill_slot(walk, work->regs.pc, rule, key)) return 1;
  return uwt_follow_rule_slowly(walk, rule, word_size);
}

// Returns 1 to end the walk.
UWT_INLINE long uwt_unwind_frame(uint64_t depth, const struct uwt_walk* walk, unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  const uint64_t pc = work->regs.pc;
  uwt_shifted(work, depth % UWT_MAX_FRAMES * sizeof pc)->stack.pcs[0] = pc;
  const uint64_t key = pc ^ work->salt;
  struct uwt_workspace* shifted = uwt_shift_to_slot(work, key);
  const struct uwt_cached_rule* rule = shifted->cache;
  if (rule->key != key) {
    if (UWT_RARELY(!work->regs.after_call)) return uwt_unwind_interrupted_frame(walk, word_size);
    long stopped = uwt_fill_slot(walk, pc - 1, uwt_slot_of(shifted), key);
    UWT_OPAQUE(stopped);
    if (stopped) return stopped;
  }
  if (UWT_RARELY(rule->opcode.command != UWT_FROM_STACK))
    return uwt_follow_rule_slowly(walk, uwt_slot_of(shifted), word_size);
  const struct uwt_stepper stepper = {work, word_size};
  const enum uwt_status status = uwt_step_plain(stepper, &rule->opcode, false, &work->regs);
  return status == UWT_OK ? 0 : uwt_stop(work, status);
}

static long uwt_unwind_frame_32(uint64_t depth, const struct uwt_walk* walk) {
  return uwt_unwind_frame(depth, walk, 4);
}
static long uwt_unwind_frame_64(uint64_t depth, const struct uwt_walk* walk) {
  return uwt_unwind_frame(depth, walk, 8);
}

UWT_INLINE void uwt_walk_stack(const struct uwt_walk* walk, const struct uwt_process* process,
                               unsigned word_size) {
  struct uwt_workspace* work = walk->work;
  work->stack.end = UWT_NO_USER_STATE;
  if (!uwt_read_user_registers(work, process, word_size)) return;
  // Nothing says when a stranger's mappings change, so nothing that is known of them is kept.
  if (work->generation != process->generation || work->is_stranger) work->mapping.size = 0;
  work->generation = process->generation;
  const uint64_t seed = process->generation + work->stack.time * work->is_stranger;
  const uint64_t spread = seed * 0x9e3779b97f4a7c15;
  work->generation_salt = (spread ^ spread >> 32) * 0xbf58476d1ce4e5b9;
  work->mappings = process->mappings;
  work->mapping_count = process->mapping_count;
  work->window_start = ~work->regs.values[UWT_SP];
  uwt_choose_salt(work);

  work->stack.end = UWT_DEPTH_LIMIT;
  work->stack.depth = bpf_loop(
      UWT_MAX_FRAMES, word_size == 4 ? uwt_unwind_frame_32 : uwt_unwind_frame_64, (void*)walk, 0);
  // A null address is in no module, so no frame has to pay for this test.
  if (work->stack.end == UWT_NO_MODULE && uwt_is_past_root(&work->regs)) {
    work->stack.end = UWT_ROOT;
    --work->stack.depth;
  }
}

// Adds the frames, within a turn. It leaves in work->regs the frame that it could not leave.
UWT_INLINE void uwt_walk_current(struct uwt_workspace* work) {
  const uint32_t zero = 0;
  const struct uwt_process* process = bpf_map_lookup_elem(&processes, &work->stack.pid);
  if (process && (process->image == 0 || process->image == work->image.id)) {
    work->is_stranger = false;
  } else {
    const uint32_t strangers = UWT_STRANGERS;
    process = bpf_map_lookup_elem(&processes, &strangers);
  }
  const uint8_t* tables = bpf_map_lookup_elem(&arena, &zero);
  if (!process || !tables) return;
  work->stack.generation = process->generation;
  const struct uwt_walk walk = {work, {tables, uwt_config.arena_limit}};
  if (process->word_size == 4) {
    uwt_walk_stack(&walk, process, 4);
  } else {
    uwt_walk_stack(&walk, process, 8);
  }
}

// The stack of the current thread, which must be released. Each CPU has room for one, so this is
// null if it has interrupted a program that holds that, as a timer can a uprobe.
UWT_INLINE const struct uwt_stack* uwt_user_stack(void) {
  struct uwt_workspace* work = uwt_workspace();
  if (!work || __sync_lock_test_and_set(&work->is_held, 1) != 0) return NULL;
  uwt_begin_turn(work);
  if (uwt_begin_stack(work)) uwt_walk_current(work);
  uwt_end_turn(work);
  return &work->stack;
}

UWT_INLINE void uwt_release_stack(const struct uwt_stack* stack) {
  const uint8_t* work = (const uint8_t*)stack - offsetof(struct uwt_workspace, stack);
  ((volatile struct uwt_workspace*)work)->is_held = 0;
}
