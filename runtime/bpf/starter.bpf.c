// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Stands in for the unwinder while that is verified. It walks nothing, and so loads at once: every
// stack is handed over, as that of an unknown process is.
#include "runtime/bpf/sample.h"

SEC("perf_event")
int on_sample(void* context) {
  struct uwt_workspace* work = uwt_workspace();
  if (!work) return 0;
  uwt_begin_turn(work);
  if (uwt_begin_stack(work)) hand_over();
  send_stack(work, context, true);
  uwt_end_turn(work);
  return 0;
}
