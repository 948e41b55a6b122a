// Programs that follow the kernel's pointers, and that ask about its types and configuration.
#include "corpus/bpf/common.h"

#include <bpf/bpf_core_read.h>

struct task_struct {
  int pid;
  struct task_struct* real_parent;
  struct task_struct* last_wakee;
  unsigned int in_execve : 1;
} __attribute__((preserve_access_index));

extern unsigned int LINUX_KERNEL_VERSION __kconfig;

INLINE int count_ancestors(const struct task_struct* task, int most) {
  BEGIN_TRACE(trace);
#pragma nounroll
  for (int i = 0; i < most && task && task->pid != 1; ++i) {
    trace->pcs[i & 255] = task->pid;
    task = task->real_parent;
  }
  return 0;
}

SEC("tp_btf/sched_wakeup") int from_an_argument(const struct task_struct** arguments) {
  return count_ancestors(arguments[0], 20);
}

// 6.12 trusts one of these links more than the other.
SEC("tp_btf/sched_wakeup") int either_link(const struct task_struct** arguments) {
  const struct task_struct* task = arguments[0];
#pragma nounroll
  for (int i = 0; i < 30 && task; ++i) {
    if (task->pid & 1) {
      task = task->last_wakee;
      if (task->pid == 0) break;
    } else {
      task = task->real_parent;
    }
  }
  return 0;
}

// One load serves both links, so only the offset that was added says which it follows.
SEC("tp_btf/sched_wakeup") int either_offset(const struct task_struct** arguments) {
  const struct task_struct* task = arguments[0];
#pragma nounroll
  for (int i = 0; i < 30 && task; ++i) task = task->pid & 1 ? task->last_wakee : task->real_parent;
  return task != NULL;
}

PROGRAM(if_a_field_exists) {
  const struct task_struct* task = bpf_get_current_task_btf();
  if (bpf_core_field_exists(task->real_parent)) return count_ancestors(task, 50);
  return 0;
}

PROGRAM(bit_field) {
  const struct task_struct* task = bpf_get_current_task_btf();
  return count_ancestors(task, 10 + 10 * BPF_CORE_READ_BITFIELD_PROBED(task, in_execve));
}

PROGRAM(by_version) {
  const bool is_recent = LINUX_KERNEL_VERSION >= KERNEL_VERSION(6, 6, 0);
  return count_ancestors(bpf_get_current_task_btf(), is_recent ? 100 : 5);
}
