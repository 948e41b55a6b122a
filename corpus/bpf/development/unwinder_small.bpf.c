// Our unwinder, for a machine that is short of memory.
#define UWT_MAX_FRAMES 128
#define UWT_CACHE_BITS 8
#define UWT_WINDOW_SIZE 512
#include "runtime/bpf/unwinder.bpf.c"
