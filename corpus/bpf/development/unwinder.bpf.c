// Our unwinder, as it ships.
#include "runtime/bpf/unwinder.bpf.c"
