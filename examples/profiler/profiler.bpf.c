// The kernel's half: at each tick, walk the stack and send it with a field of our own.
#include "runtime/bpf/walk.h"

#include "sample.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 16 << 20);
} samples SEC(".maps");

SEC("perf_event")
int on_tick(void* context) {
  const struct uwt_stack* stack = uwt_user_stack();
  if (!stack) return 0;
  struct named_stack* sample = bpf_ringbuf_reserve(&samples, sizeof *sample, 0);
  if (sample) {
    bpf_get_current_comm(sample->thread_name, sizeof sample->thread_name);
    bpf_probe_read_kernel(&sample->stack, uwt_stack_size(stack), stack);
    bpf_ringbuf_submit(sample, 0);
  }
  uwt_release_stack(stack);
  return 0;
}
