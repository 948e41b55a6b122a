// hazards PLUGIN PLUGIN: walks where backtrace() cannot, and prints the name of each check that
// fails.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unspool_self.h>

#if defined(__x86_64__)
#define PC gregs[REG_RIP]
#define SP gregs[REG_RSP]
#elif defined(__i386__)
#define PC gregs[REG_EIP]
#define SP gregs[REG_ESP]
#elif defined(__aarch64__)
#define PC pc
#define SP sp
#elif defined(__arm__)
#define PC arm_pc
#define SP arm_sp
#else
#define PC __gregs[0]
#define SP __gregs[2]
#endif

#define CHECK(condition) ((condition) ? 0 : printf("%s: %s\n", __func__, #condition))
#define FRAME __attribute__((noipa)) static

enum { CAPACITY = 64, STACK = 1 << 17 };
typedef void Enter(void (*)(unsigned long), unsigned long);

static char** plugins;
static uint64_t pcs[CAPACITY];
static size_t depth;
static unspool_end end;
static sigjmp_buf recovery;

// Where the stack has this return address, or -1.
static int index_of(void* address) {
  for (size_t i = 0; i < depth; ++i) {
    if (pcs[i] == (uintptr_t)address || pcs[i] + 1 == (uintptr_t)address) return i;
  }
  return -1;
}

FRAME void walk(unsigned long capacity) {
  errno = EDOM;
  depth = unspool_backtrace(NULL, pcs, capacity, &end);
  CHECK(errno == EDOM);
}

FRAME void keeps_to_its_capacity(void) {
  walk(0);
  CHECK(depth == 0 && pcs[0] == 0 && end == UNSPOOL_DEPTH_LIMIT);
  for (int round = 0; round < 2; ++round) {
    walk(2);
    CHECK(depth == 2 && pcs[2] == 0 && end == UNSPOOL_DEPTH_LIMIT);
  }
}

static void on_fault(int number, siginfo_t* info, void* context) {
  depth = unspool_backtrace(context, pcs, CAPACITY, &end);
  siglongjmp(recovery, 1);
}

FRAME void follows_a_call_to(void* nothing) {
  static char stack[STACK];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  if (sigsetjmp(recovery, 1) == 0) ((void (*)(void))nothing)();
  signal(SIGSEGV, SIG_DFL);
  CHECK(pcs[0] == (uintptr_t)nothing && index_of(__builtin_return_address(0)) == 2);
}

// Finds its own return address on the stack, and zeroes it for a while.
FRAME void tells_an_overrun_from_a_root(void) {
  const uintptr_t saved = (uintptr_t)__builtin_return_address(0);
  volatile uintptr_t* slot = (uintptr_t*)__builtin_dwarf_cfa();
  do --slot;
  while (*slot != saved);
  *slot = 0;
  walk(CAPACITY);
  *slot = saved;
  CHECK(depth == 2 && end == UNSPOOL_CORRUPT_STACK);
}

FRAME void tells_a_plugin_from_the_one_that_was_there(void) {
  for (int round = 0; round < 6; ++round) {
    void* plugin = dlopen(plugins[round % 2], RTLD_NOW);
    ((Enter*)dlsym(plugin, "enter"))(walk, CAPACITY);
    CHECK(index_of(__builtin_return_address(0)) == 3);
    dlclose(plugin);
  }
}

FRAME void coroutine(void) {
  for (int round = 0; round < 2; ++round) {
    walk(CAPACITY);
    CHECK(index_of(__builtin_return_address(0)) == 2 && end == UNSPOOL_ROOT);
  }
}

FRAME void walks_a_coroutine(void) {
  ucontext_t outer, inner;
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
  inner.uc_link = &outer;
  makecontext(&inner, coroutine, 0);
  swapcontext(&outer, &inner);
}

static atomic_uintptr_t plugin_code, passing_page;
static atomic_int unloads;

static void* load_and_unload(void* unused) {
  for (; unloads < 200; ++unloads) {
    void* plugin = dlopen(plugins[unloads % 2], RTLD_NOW);
    plugin_code = (uintptr_t)dlsym(plugin, "enter");
    void* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    passing_page = (uintptr_t)page;
    dlclose(plugin);
    munmap(page, 4096);
  }
  return NULL;
}

// Registers and stack are drawn from code, memory that comes and goes, and noise.
FRAME void survives_corrupt_stacks_while_plugins_go(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, load_and_unload, NULL);
  for (int round = 0; round < 2000 || unloads < 200; ++round) {
    uintptr_t stack[64];
    ucontext_t context;
    const uintptr_t near[] = {
        plugin_code, (uintptr_t)walk, (uintptr_t)qsort, passing_page, (uintptr_t)stack, 0,
        -64,         rand()};
    uintptr_t* registers = (uintptr_t*)&context.uc_mcontext;
    for (size_t i = 0; i < 64; ++i) stack[i] = near[rand() % 8] + rand() % 64;
    for (size_t i = 0; i < 20; ++i) registers[i] = stack[i];
    context.uc_mcontext.PC = near[rand() % 3] + rand() % 64;
    context.uc_mcontext.SP = round % 2 ? (uintptr_t)stack : stack[63];
    depth = unspool_backtrace(&context, pcs, CAPACITY, &end);
    CHECK(depth >= 1 && depth <= CAPACITY && end >= UNSPOOL_ROOT && end <= UNSPOOL_DEPTH_LIMIT);
  }
  pthread_join(thread, NULL);
}

#ifdef __x86_64__
void in_rbx(unsigned long argument, void (*callee)(unsigned long));
__asm__(
    "in_rbx: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
    "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; sub $32, %rsp; call *%rsi; mov %rbx, %rsp\n"
    "pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");

FRAME void follows_a_frame_in_another_register(void) {
  in_rbx(CAPACITY, walk);
  CHECK(index_of(__builtin_return_address(0)) == 3 && end == UNSPOOL_ROOT);
}
#endif

int main(int count, char** arguments) {
  plugins = arguments + 1;
  keeps_to_its_capacity();
  follows_a_call_to(NULL);
#if defined(__x86_64__)  // qemu-user gives a handler no fault address
  follows_a_call_to(malloc(16));
#endif
  tells_an_overrun_from_a_root();
  tells_a_plugin_from_the_one_that_was_there();
  walks_a_coroutine();
  survives_corrupt_stacks_while_plugins_go();
#ifdef __x86_64__
  follows_a_frame_in_another_register();
#endif
  return puts("done") < 0;
}
