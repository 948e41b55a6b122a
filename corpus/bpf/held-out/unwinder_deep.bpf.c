// Our unwinder, for very deep stacks.
#define UWT_MAX_FRAMES 4096
#define UWT_WINDOW_SIZE 1024
#include "runtime/bpf/unwinder.bpf.c"
