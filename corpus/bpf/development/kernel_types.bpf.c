// Programs that follow the kernel's pointers, and that ask about its types and configuration.
#include "corpus/bpf/common.h"

#include <bpf/bpf_core_read.h>

struct task_struct {
  int pid;
  struct task_struct* real_parent;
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
