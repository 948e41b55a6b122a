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
#include <time.h>
#include <unwind.h>

#include "runtime/unspool.h"

enum { CAPACITY = 256, ROUNDS = 21, WALKS = 200 };

static unspool_module modules[2];
static uint64_t pcs[CAPACITY];
static _Unwind_Reason_Code (*libgcc_backtrace)(_Unwind_Trace_Fn, void*);
static _Unwind_Ptr (*libgcc_get_ip)(struct _Unwind_Context*);

static bool read_own(void* context, uint64_t address, void* buffer, size_t size) {
  (void)context, (void)size;
  return memcpy(buffer, (const void*)address, sizeof(void*));
}

static size_t with_unspool(void) {
  unw_context_t context;
  unw_getcontext(&context);
  unspool_registers registers;
  unspool_registers_from_context(&registers, &context);
  return unspool_walk(&(unspool_space){modules, 2, read_own, NULL}, &registers, pcs, CAPACITY,
                      NULL);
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

static int ascending(const void* a, const void* b) {
  return *(const double*)a < *(const double*)b ? -1 : 1;
}

static void measure(void) {
  static const struct {
    const char* name;
    size_t (*walk)(void);
  } walkers[] = {{"unspool_walk", with_unspool},
                 {"unw_step", with_unw_step},
                 {"_Unwind_Backtrace", with_libgcc},
                 {"unw_backtrace", with_unw_backtrace}};
  double times[4][ROUNDS];
  size_t depths[4];
  for (int round = 0; round < ROUNDS; ++round) {
    for (int i = 0; i < 4; ++i) {
      struct timespec start, end;
      clock_gettime(CLOCK_MONOTONIC, &start);
      for (int walk = 0; walk < WALKS; ++walk) depths[i] = walkers[i].walk();
      clock_gettime(CLOCK_MONOTONIC, &end);
      times[i][round] =
          ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / WALKS / depths[i];
    }
  }
  for (int i = 0; i < 4; ++i) {
    qsort(times[i], ROUNDS, sizeof(double), ascending);
    printf("  %-20s %3zu frames %7.1f ns a frame: %5.1f times ours\n", walkers[i].name, depths[i],
           times[i][ROUNDS / 2], times[i][ROUNDS / 2] / times[0][ROUNDS / 2]);
  }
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
