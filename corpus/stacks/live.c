// Spins on x86-64 below the kind of frame that its first argument names, for the milliseconds of
// processor time that its second gives.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static clock_t until;
static volatile long sum;

__attribute__((noinline)) void spin(void) {
  while (clock() < until) {
    for (int i = 0; i < 100000; ++i) sum += i;
  }
}

// The first keeps its CFA in rbx, and the second in rax, which its callee leaves alone.
void in_rbx(void), in_rax(void), null_caller(void);
__asm__(
    ".text\n"
    ".type in_rbx, @function; in_rbx: .cfi_startproc\n"
    "  push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
    "  mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-64, %rsp; call spin\n"
    "  mov %rbx, %rsp; .cfi_def_cfa_register %rsp; pop %rbx; .cfi_def_cfa_offset 8; ret\n"
    ".cfi_endproc; .size in_rbx, . - in_rbx\n"
    ".type in_rax, @function; in_rax: .cfi_startproc\n"
    "  mov %rsp, %rax; .cfi_def_cfa_register %rax; and $-64, %rsp; call count\n"
    "  mov %rax, %rsp; .cfi_def_cfa_register %rsp; ret\n"
    ".cfi_endproc; .size in_rax, . - in_rax\n"
    ".type count, @function; count: .cfi_startproc\n"
    "  mov $1000000, %ecx; 1: dec %ecx; jnz 1b; ret\n"
    ".cfi_endproc; .size count, . - count\n"
    // Its rows leave out a push, and so find a zero for its return address.
    ".type null_caller, @function; null_caller: .cfi_startproc\n"
    "  push $0; mov $1000000, %ecx; 1: dec %ecx; jnz 1b; pop %rcx; ret\n"
    ".cfi_endproc; .size null_caller, . - null_caller");

__attribute__((noinline)) void fiber(void) {
  spin();
  exit(0);
}

__attribute__((noinline)) void on_fiber(void) {
  static char stack[65536];
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&context, fiber, 0);
  setcontext(&context);
}

__attribute__((noinline, noclone)) int recurse(int depth) {
  if (depth == 0) spin();
  return depth == 0 ? 0 : recurse(depth - 1) + (int)sum;
}

// Most of its frame is never touched, and so cannot be copied.
__attribute__((noinline)) void* untouched(void* unused) {
  volatile char buffer[48 << 10];
  buffer[sizeof buffer - 1] = 0;
  spin();
  return buffer[sizeof buffer - 1] ? unused : NULL;
}

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
static const char framed[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";

static char* map_for_code(FILE** perf_map) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  *perf_map = fopen(path, "w");
  return mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Runs two functions in turn. Each is named in the perf map before it runs, or as Java does, at
// exit.
__attribute__((noinline)) void generate(int names_at_exit) {
  FILE* map;
  char* code = map_for_code(&map);
  const clock_t half = until / 2;
  for (int i = 1; i <= 2; ++i, code += 64) {
    memcpy(code, framed, sizeof framed);
    fprintf(map, "%lx 8 generated_%d\n", (unsigned long)code, i);
    if (!names_at_exit) fflush(map);
    until = half * i;
    ((void (*)(void (*)(void)))code)(spin);
  }
  fclose(map);
}

// Runs two functions in turn at one address, with a pause before the naming of each. The first is
// called from `first`, and the second from `second`.
__attribute__((noipa)) int first(void (*code)(void (*)(void))) { return code(spin), 1; }
__attribute__((noipa)) int second(void (*code)(void (*)(void))) { return code(spin), 2; }
__attribute__((noinline)) void regenerate(void) {
  FILE* map;
  char* code = map_for_code(&map);
  memcpy(code, framed, sizeof framed);
  const clock_t half = until / 2;
  for (int i = 1; i <= 2; ++i) {
    usleep(20000);
    fprintf(map, "%lx 8 generated_%d\n", (unsigned long)code, i);
    fflush(map);
    until = half * i;
    (i == 1 ? first : second)((void (*)(void (*)(void)))code);
  }
}

static void* worker(void* name) {
  pthread_setname_np(pthread_self(), name);
  spin();
  return NULL;
}

// Starts one thread, says so, and starts another when its input ends. The first thread just waits,
// and fails if the wait is interrupted.
static int serve(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, "early");
  puts("ready");
  fflush(stdout);
  const int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  if (epoll_wait(poller, &event, 1, -1) != 1) return 1;
  until = clock() + CLOCKS_PER_SEC / 2;
  pthread_create(&thread, NULL, worker, "late");
  return pthread_join(thread, NULL);
}

static void run_from_memory(char** arguments) {
  const int program = memfd_create("in-memory", MFD_CLOEXEC);
  sendfile(program, open("/proc/self/exe", O_RDONLY), NULL, 1 << 30);
  arguments[1] = "plain";
  fexecve(program, arguments, environ);
}

int main(int count, char** arguments) {
  const char* kind = arguments[1];
  until = atol(arguments[2]) * (CLOCKS_PER_SEC / 1000);
  if (!strcmp(kind, "plain")) spin();
  if (!strcmp(kind, "rbx")) in_rbx();
  while (!strcmp(kind, "rax") && clock() < until) in_rax();
  while (!strcmp(kind, "null") && clock() < until) null_caller();
  if (!strcmp(kind, "fiber")) on_fiber();
  if (!strcmp(kind, "recursion")) recurse(1500);
  if (!strcmp(kind, "jit")) generate(0);
  if (!strcmp(kind, "java")) generate(1);
  if (!strcmp(kind, "reuse")) regenerate();
  if (!strcmp(kind, "memfd")) run_from_memory(arguments);
  if (!strcmp(kind, "untouched")) {
    pthread_t thread;
    pthread_create(&thread, NULL, untouched, NULL);
    pthread_join(thread, NULL);
  }
  return !strcmp(kind, "serve") ? serve() : 0;
}
