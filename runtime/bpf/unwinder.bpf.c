// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The unwinder behind `unspool record`.
#include "runtime/bpf/sample.h"
#include "runtime/bpf/walk.h"

// A wrong row can find a zero too, so a null return address is the root only on the loader's word.
UWT_INLINE bool is_finished(struct uwt_workspace* work) {
  if (work->stack.end != UWT_ROOT) return work->stack.end == UWT_NO_USER_STATE;
  if (!uwt_is_past_root(&work->regs)) return true;
  const uint64_t last = work->stack.pcs[(work->stack.depth - 1U) % UWT_MAX_FRAMES];
  const uint64_t key = (last + (work->stack.depth == 1)) ^ work->generation_salt;
  const struct uwt_cached_rule* rule = uwt_shift_to_slot(work, key)->cache;
  return rule->key == key && (rule->opcode.flags & UWT_CONFIRMED) != 0;
}

// A stranger's walk is slower than that of a known process, and the host learns of a process only
// from a copy. So one that runs for long is copied sooner or later.
UWT_INLINE bool is_introduced(const struct uwt_workspace* work) {
  enum { TURNS_BETWEEN = 2 * 509 };
  return work->is_stranger && work->stack.depth > 0 && work->turns % TURNS_BETWEEN == 1;
}

UWT_INLINE int sample(void* context, bool adds_kernel_frames) {
  struct uwt_workspace* work = uwt_workspace();
  if (!work) return 0;
  uwt_begin_turn(work);
  if (uwt_begin_stack(work)) uwt_walk_current(work);
  if (!is_finished(work) || is_introduced(work)) hand_over();
  send_stack(work, context, adds_kernel_frames);
  uwt_end_turn(work);
  return 0;
}

SEC("perf_event")
int on_sample(void* context) { return sample(context, true); }

// The same, for BPF_PROG_TEST_RUN, which cannot run a perf_event program.
SEC("raw_tp")
int on_request(void* context) { return sample(context, false); }
