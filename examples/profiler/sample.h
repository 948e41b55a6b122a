// What the two halves share.
#include "runtime/bpf/unwinder.h"

struct named_stack {
  char thread_name[16];
  struct uwt_stack stack;
};
