#include "tests/support/tools.h"

namespace unspool::test {
namespace {

// Prints each stack on which the library and glibc's backtrace() disagree. Callers vary from one
// walk to the next, so what the library has cached is often stale.
constexpr const char* kProgram = R"(
#include <alloca.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unspool.h>

static unspool_module module = {0, UINT64_MAX, 0};
static int walks;
static bool copy(void* context, uint64_t from, void* to, size_t size) {
  return memcpy(to, (void*)(uintptr_t)from, size);
}

static void compare(void) {
  void* theirs[64];
  const int depth = backtrace(theirs, 64);
  ucontext_t context;
  getcontext(&context);
  unspool_registers registers;
  unspool_registers_from_context(&registers, &context);
  for (int way = 0; way < 3; ++way) {
    uint64_t ours[64] = {0};
    const int capacity = way == 2 ? 4 : depth;
    const unspool_space space = {&module, 1, way == 1 ? copy : NULL};
    bool agrees = depth > 6 && unspool_walk(&space, &registers, ours, capacity, NULL) == capacity;
    for (int i = 1; i < capacity; ++i) agrees &= ours[i] == (uintptr_t)theirs[i];
    if (!agrees || ours[capacity] != 0) printf("they disagree on %d frames\n", depth);
    __atomic_add_fetch(&walks, 1, __ATOMIC_RELAXED);
  }
}

static void descend(unsigned path);
static void small(unsigned path) { volatile char a[24]; a[0] = 0; descend(path); a[1] = 0; }
static void large(unsigned path) { volatile char a[70000]; a[0] = 0; descend(path); a[1] = 0; }
static void grows(unsigned path) { volatile char* a = alloca(path % 64 + 2); descend(path); *a = 0; }
#ifdef __x86_64__
void in_rbx(unsigned path, void (*callee)(unsigned));
__asm__("in_rbx: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
        "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; call *%rsi\n"
        "pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
static void odd(unsigned path) { in_rbx(path, descend); }
#else
#define odd grows
#endif

static void descend(unsigned path) {
  static void (*const ways[])(unsigned) = {small, large, grows, odd};
  path > 1 ? ways[path % 4](path / 4) : compare();
  __asm__ volatile("");
}

static void* every_path(void* unused) {
  for (unsigned path = 64; path < 128; ++path) descend(path);
  return NULL;
}

int main(void) {
  module.table = unspool_open("walks.uwt", NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, every_path, NULL);
  every_path(NULL);
  pthread_join(thread, NULL);
  printf("%d walks\n", walks);
}
)";

class Walk : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Walk,
                         testing::Values(target("x86_64"), target("aarch64"), target("i386")),
                         target_name);

TEST_P(Walk, AgreesWithBacktraceWhateverIsCached) {
  write_file("walks.c", kProgram);
  EXPECT_EQ(must_run(fmt::format(R"(mkdir include && cp /usr/include/xxhash.h include
    {0}gcc -O1 -static -Iinclude -I{1} -I{1}/runtime {1}/runtime/*.c walks.c -o walks &&
    unspool compile walks --registers all >&2 && {2} ./walks)",
                                 GetParam().gnu, source_path(""), GetParam().qemu)),
            "384 walks\n");
}

}  // namespace
}  // namespace unspool::test
