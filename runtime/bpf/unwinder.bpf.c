// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The unwinder behind `unspool record`.
#include "runtime/bpf/sample.h"

SEC("perf_event")
int on_sample(void* context) { return sample(context, ADDS_KERNEL_FRAMES); }

// The same, for BPF_PROG_TEST_RUN, which cannot run a perf_event program.
SEC("raw_tp")
int on_request(void* context) { return sample(context, 0); }
