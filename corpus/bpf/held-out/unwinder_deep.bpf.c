// Our unwinder, for very deep stacks, with its helpers free to be inlined.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#undef __noinline
#define __noinline
#define UWT_MAX_FRAMES 4096
#define UWT_WINDOW_SIZE 1024
#include "runtime/bpf/unwinder.bpf.c"
