// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Stands in for the unwinder while that is verified. It walks nothing, and so loads at once: every
// stack is handed over, as that of an unknown process is.
#include "runtime/bpf/sample.h"

SEC("perf_event")
int on_sample(void* context) { return sample(context, COPIES_ONLY | ADDS_KERNEL_FRAMES); }
