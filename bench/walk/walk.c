// Walks one real stack with unspool's C library, libunwind and libgcc, in turns.
// Takes the sidecars of this program and of libc.
#define _GNU_SOURCE
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "bench/timing.h"
#include "runtime/unspool.h"

enum { CAPACITY = 256 };

static unspool_module modules[2];
static uint64_t pcs[CAPACITY];
static size_t frames;
static _Unwind_Reason_Code (*libgcc_backtrace)(_Unwind_Trace_Fn, void*);
static _Unwind_Ptr (*libgcc_get_ip)(struct _Unwind_Context*);

static bool read_own(void* context, uint64_t address, void* buffer, size_t size) {
  (void)context, (void)size;
  return memcpy(buffer, (const void*)address, sizeof(void*));
}

static inline __attribute__((always_inline)) const unspool_registers* own_registers(void) {
  static unspool_registers registers;
  unw_context_t context;
  unw_getcontext(&context);
  unspool_registers_from_context(&registers, &context);
  return &registers;
}

static size_t with_unspool(void) {
  return frames = unspool_walk(&(unspool_space){modules, 2, NULL, NULL}, own_registers(), pcs,
                               CAPACITY, NULL);
}

static size_t with_callback(void) {
  return unspool_walk(&(unspool_space){modules, 2, read_own, NULL}, own_registers(), pcs, CAPACITY,
                      NULL);
}

static size_t for_roots(void) {
  if (unspool_visit_roots(&(unspool_space){modules, 2, NULL, NULL}, own_registers(), 0, NULL,
                          NULL) != UNSPOOL_ROOT)
    exit(2);
  return frames;
}

static size_t with_unw_step(void) {
  unw_context_t context;
  unw_cursor_t cursor;
  unw_getcontext(&context);
  unw_init_local(&cursor, &context);
  size_t depth = 0;
  do unw_get_reg(&cursor, UNW_REG_IP, &pcs[depth++]);
  while (depth < CAPACITY && unw_step(&cursor) > 0);
  return depth;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context* context, void* depth) {
  const uint64_t pc = libgcc_get_ip(context);
  if (pc != 0) pcs[(*(size_t*)depth)++] = pc;
  return _URC_NO_REASON;
}

static size_t with_libgcc(void) {
  size_t depth = 0;
  libgcc_backtrace(note_frame, &depth);
  return depth;
}

static size_t with_unw_backtrace(void) {
  const volatile size_t depth = unw_backtrace((void**)pcs, CAPACITY);
  return depth;
}

static void measure(void) {
  const contender walkers[] = {with_unspool,  with_callback, with_unw_backtrace,
                               with_unw_step, with_libgcc,   for_roots};
  // All must see the whole stack. They differ by a frame or two of their own.
  for (size_t i = 0; i < 5; ++i) {
    if (labs((long)walkers[i]() - (long)with_libgcc()) > 2) exit(2);
  }
  print_medians(walkers, sizeof walkers / sizeof *walkers, 200);
}

// Four functions with different frames take turns, so that no frame repeats the one before it.
static void descend(int depth);
#define LEVEL(size)                                              \
  __attribute__((noinline)) static void level##size(int depth) { \
    volatile char bytes[size];                                   \
    bytes[0] = 0;                                                \
    descend(depth - 1);                                          \
    bytes[1] = bytes[0];                                         \
  }
LEVEL(8)
LEVEL(40)
LEVEL(100)
LEVEL(400)

static void descend(int depth) {
  static void (*const levels[])(int) = {level8, level40, level100, level400};
  depth == 0 ? measure() : levels[depth % 4](depth);
}

static unspool_module module_of(void* address, const char* sidecar) {
  Dl_info info;
  dladdr(address, &info);
  const uint64_t base = (uint64_t)info.dli_fbase;
  const unspool_table* table = unspool_open(sidecar, NULL);
  if (!table) exit(2);
  return (unspool_module){base, base + (4 << 20), base, table};
}

int main(int argc, char** argv) {
  // libunwind has functions of these names too.
  void* libgcc = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_DEEPBIND);
  if (argc != 3 || !libgcc) return 2;
  libgcc_backtrace = dlsym(libgcc, "_Unwind_Backtrace");
  libgcc_get_ip = dlsym(libgcc, "_Unwind_GetIP");
  modules[0] = module_of(main, argv[1]);
  modules[1] = module_of(dlsym(RTLD_DEFAULT, "qsort"), argv[2]);
  descend(60);
}
