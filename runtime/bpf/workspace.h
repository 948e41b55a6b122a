// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The maps of a walk, and all that it does before its first step.
#pragma once

#include "runtime/bpf/task.h"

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

UWT_INLINE uint64_t uwt_load_word(const void* word, unsigned size) {
  return size == 4 ? *(const uint32_t*)word : *(const uint64_t*)word;
}

UWT_INLINE uint64_t uwt_kernel_register(const struct uwt_workspace* work, uint64_t offset,
                                        unsigned word_size) {
  const uint8_t* saved = (const uint8_t*)work->kernel_registers;
  return uwt_load_word(saved + (offset & (sizeof work->kernel_registers - word_size)), word_size);
}

// The registers that the thread had when it last left user space, wherever the sample caught it.
UWT_INLINE bool uwt_read_user_registers(struct uwt_workspace* work,
                                        const struct uwt_process* process, unsigned word_size) {
  const void* saved = (const void*)bpf_task_pt_regs(bpf_get_current_task_btf());
  const uint64_t size = process->kernel_registers_size % sizeof work->kernel_registers;
  if (bpf_probe_read_kernel(work->kernel_registers, size, saved)) return false;

  const unsigned count = process->register_count;
#pragma unroll
  for (unsigned i = 0; i < UWT_REGISTERS; ++i) {
    if (i % 8 == 0 && i >= count) break;
    work->regs.values[i] = uwt_kernel_register(work, process->register_offsets[i], word_size);
  }
  work->regs.valid = ((uint64_t)1 << count % 64) - 1;
  work->regs.pc_mask = process->pc_mask;
  if (word_size == 8) work->regs.pc_mask |= uwt_mask_up_to(work->regs.values[UWT_SP]);
  work->regs.pc = uwt_kernel_register(work, process->pc_offset, word_size) & work->regs.pc_mask;
  work->regs.vector_granules = uwt_sve_granules() ?: process->vector_granules;
  work->regs.after_call = 0;
  work->first_sp = work->regs.values[UWT_SP];
  return work->first_sp != 0;
}

// This CPU's, or null.
UWT_INLINE struct uwt_workspace* uwt_workspace(void) {
  const uint32_t cpu = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&workspaces, &cpu);
}

// The loader reuses no table while a turn lasts that began before the table was withdrawn.
UWT_INLINE void uwt_begin_turn(volatile struct uwt_workspace* work) { work->turns |= 1; }
UWT_INLINE void uwt_end_turn(volatile struct uwt_workspace* work) { ++work->turns; }

// Starts work->stack, with no frames, and fills in work->image. False if there is no user stack.
UWT_INLINE bool uwt_begin_stack(struct uwt_workspace* work) {
  // The time comes first: the loader may reuse whatever it had withdrawn by then.
  work->stack.time = bpf_ktime_get_ns();
  const uint64_t ids = uwt_current_ids();
  work->stack.pid = ids >> 32;
  work->stack.tid = ids;
  work->stack.generation = 0;
  work->is_stranger = true;
  work->file_address = work->file_shift = 0;
  work->stack.depth = 0;
  work->stack.end = UWT_NO_USER_STATE;
  if (!uwt_read_image(&work->image)) return false;
  work->stack.end = UWT_NO_MODULE;
  return true;
}

// Its bytes up to the last frame, with a bound that the verifier can see.
UWT_INLINE uint64_t uwt_stack_size(const struct uwt_stack* stack) {
  uint64_t depth = stack->depth;
  UWT_OPAQUE(depth);
  if (depth > UWT_MAX_FRAMES) depth = 0;
  return offsetof(struct uwt_stack, pcs) + depth * sizeof *stack->pcs;
}
