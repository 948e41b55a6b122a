// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a walk needs to know of the current task. The loader fits these structures to the kernel's.
#pragma once

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#endif

#include <bpf/bpf_helpers.h>

#include "runtime/bpf/unwinder.h"

const volatile struct uwt_config uwt_config = {.arena_limit = 4096, .native = {.word_size = 8}};

// libbpf ignores what follows three underscores, so these do not clash with a vmlinux.h.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct mm_struct___uwt {
  unsigned long end_code;
  unsigned long start_stack;
};
struct ns_common___uwt {
  unsigned inum;
};
struct pid_namespace___uwt {
  struct ns_common___uwt ns;
};
struct upid___uwt {
  int nr;
};
struct pid___uwt {
  unsigned level;
  struct upid___uwt numbers[1];
};
struct thread_struct___uwt {
  unsigned vl[1];  // only on arm64: the bytes in an SVE vector
};
struct task_struct___uwt {
  struct mm_struct___uwt* mm;
  struct task_struct___uwt* group_leader;
  struct pid___uwt* thread_pid;
  uint64_t self_exec_id;
  struct thread_struct___uwt thread;
};
#pragma clang attribute pop

// Both give zero for an address that cannot be read.
UWT_INLINE uint32_t uwt_kernel_int(const void* address) {
  uint32_t value;
  bpf_probe_read_kernel(&value, sizeof value, address);
  return value;
}

UWT_INLINE uint64_t uwt_kernel_word(const void* address) {
  if (uwt_config.native.word_size == 4) return uwt_kernel_int(address);
  uint64_t value;
  bpf_probe_read_kernel(&value, sizeof value, address);
  return value;
}

// False in a kernel thread, once exit has let go of the memory, and until exec has loaded the code.
// The saved registers are then of no stack that can be read.
UWT_INLINE bool uwt_read_image(struct uwt_image* image) {
  const struct task_struct___uwt* task = (void*)bpf_get_current_task();
  const struct mm_struct___uwt* memory = (void*)uwt_kernel_word(&task->mm);
  if (!memory || uwt_kernel_word(&memory->end_code) == 0) return false;
  image->stack_top = uwt_kernel_word(&memory->start_stack);
  image->id = image->stack_top + (uwt_kernel_word(&task->self_exec_id) << 48);
  return true;
}

// As in struct uwt_registers. Each thread may choose its own.
UWT_INLINE uint64_t uwt_sve_granules(void) {
  enum { FIELD_EXISTS = 2 };
  const struct task_struct___uwt* task = 0;
  if (!__builtin_preserve_field_info(task->thread.vl, FIELD_EXISTS)) return 0;
  task = (void*)bpf_get_current_task();
  return uwt_kernel_int(&task->thread.vl) / 8;
}

// A task has a number in its own PID namespace and in each one around that, outermost first. The
// kernel's helper gives only the innermost. This is global, so that it is verified once.
__noinline uint32_t uwt_number_in_namespace(uint64_t task_address) {
  enum { MOST_LEVELS = 33 };
  const struct task_struct___uwt* task = (void*)task_address;
  const struct pid___uwt* pid = (void*)uwt_kernel_word(&task->thread_pid);
  const uint32_t innermost = uwt_kernel_int(&pid->level);
  const uint64_t word = uwt_config.native.word_size;
  const uint8_t* number = (const void*)&pid->numbers;  // a word for it, and one for its namespace
#pragma nounroll
  for (uint32_t level = 0; level < MOST_LEVELS; ++level, number += 2 * word) {
    if (level > innermost) break;
    UWT_OPAQUE(level);  // or the two tests become one, which the verifier cannot bound
    const struct pid_namespace___uwt* space = (void*)uwt_kernel_word(number + word);
    if (uwt_kernel_int(&space->ns.inum) == uwt_config.namespace_inode)
      return uwt_kernel_int(number);
  }
  return 0;
}

// The process in the high half, and the thread in the low one.
UWT_INLINE uint64_t uwt_current_ids(void) {
  if (uwt_config.namespace_inode == 0) return bpf_get_current_pid_tgid();
  const struct task_struct___uwt* task = (void*)bpf_get_current_task();
  const uint64_t process = uwt_number_in_namespace(uwt_kernel_word(&task->group_leader));
  return process << 32 | uwt_number_in_namespace((uint64_t)task);
}
