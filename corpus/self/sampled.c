// sampled POINTS PLUGIN PLUGIN: compares unspool_backtrace() with glibc's backtrace() in a
// profiling signal, while threads run seeded work, and load and unload the plug-ins.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <unspool_self.h>

#include "calls.h"

enum { CAPACITY = 128 };

// Under qemu-i386 7.2, threads that take signals crash even if the handler does nothing.
#ifdef __i386__
enum { THREADS = 1 };
#else
enum { THREADS = 3 };
#endif

// Between calls, ARM's tables do not hold, and some of the rules in i386's libc are wrong.
#if defined(__arm__) || defined(__i386__)
enum { ONLY_AT_CALLS = 1 };
#else
enum { ONLY_AT_CALLS = 0 };
#endif

static char** plugins;
static long wanted;
static atomic_long points, frames, whole, disagreements, glibc_crashes;
static _Thread_local sigjmp_buf* volatile in_glibc;
static _Thread_local timer_t timer;
static _Thread_local unsigned seed, timer_seed;
static _Thread_local volatile bool is_armed;

static void report(const char* whose, uint64_t pc) {
  unspool_site site = {pc};
  unspool_locate(pc, &site);
  char line[sizeof site];
  snprintf(line, sizeof line, "%s %s+%#llx\n", whose, site.path, (unsigned long long)site.address);
  if (write(STDERR_FILENO, line, strlen(line)) < 0) abort();
}

// Whether `ours` is what glibc found from its frame `first` on.
static bool agrees(const uint64_t* ours, size_t depth, unspool_end end, void** theirs, int first,
                   int their_depth) {
#ifdef __arm__
  // glibc leaves out a frame that has no rule, such as that of _start.
  const bool has_one_more = first + (int)depth == their_depth + 1;
  if (end == UNSPOOL_NO_RULE || (end == UNSPOOL_ROOT && has_one_more)) --depth;
#endif
  bool same = first + (int)depth == their_depth;
  for (size_t i = 0; same && i < depth; ++i) same = ours[i] == (uintptr_t)theirs[first + i];
  if (same) return true;
  for (size_t i = 0; i < depth; ++i) report("ours", ours[i]);
  for (int i = first; i < their_depth; ++i) report("glibc's", (uintptr_t)theirs[i]);
  return false;
}

// glibc follows a wrong rule into unmapped memory.
static void on_fault(int number) {
  if (!in_glibc) abort();
  siglongjmp(*in_glibc, 1);
}

static void on_sample(int number, siginfo_t* info, void* context) {
  is_armed = false;
  if (points++ >= wanted) return;
  void* theirs[CAPACITY];
  uint64_t ours[CAPACITY];
  unspool_end end;
  sigjmp_buf recovery;
  if (sigsetjmp(recovery, 0) != 0) {
    in_glibc = NULL;
    ++glibc_crashes;
    unspool_backtrace(context, ours, CAPACITY, &end);
    return;
  }
  in_glibc = &recovery;
  const int their_depth = backtrace(theirs, CAPACITY);
  in_glibc = NULL;
  // From here, through the signal frame; then from the context, which is glibc's third frame.
  size_t depth = unspool_backtrace(NULL, ours, CAPACITY, &end);
  bool same = agrees(ours + 1, depth - 1, end, theirs, 1, their_depth);
  depth = unspool_backtrace(context, ours, CAPACITY, &end);
  same &= agrees(ours, depth, end, theirs, 2, their_depth);
  disagreements += !same;
  frames += depth;
  whole += end == UNSPOOL_ROOT;
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

static void use_libc(unsigned long path) {
  if (ONLY_AT_CALLS) raise(SIGPROF);
  int numbers[16];
  for (int i = 0; i < 16; ++i) numbers[i] = rand_r(&seed);
  qsort(numbers, 16, sizeof *numbers, compare);
  char* text;
  if (asprintf(&text, "%lu %g", path, numbers[0] / 7.0) > 0) free(text);
  clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
}

static void run_path(unsigned long path) {
  if (!is_armed && !ONLY_AT_CALLS) {
    is_armed = true;
    timer_settime(timer, 0,
                  &(struct itimerspec){.it_value.tv_nsec = 2000 + rand_r(&timer_seed) % 50000},
                  NULL);
  }
  descend(path);
}

static void* work(void* number) {
  seed = timer_seed = (uintptr_t)number;
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
  event._sigev_un._tid = gettid();
  if (!ONLY_AT_CALLS && timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) abort();
  while (points < wanted) {
    void* plugin = dlopen(plugins[rand_r(&seed) % 2], RTLD_LAZY);
    void (*enter)(void (*)(unsigned long), unsigned long) = dlsym(plugin, "enter");
    for (int paths = rand_r(&seed) % 16; paths > 0; --paths) {
      const unsigned long path = (unsigned long)rand_r(&seed) << 8 | rand_r(&seed) % 40;
      paths % 2 ? enter(run_path, path) : run_path(path);
    }
    dlclose(plugin);
  }
  return NULL;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  wanted = atol(arguments[1]);
  plugins = arguments + 2;
  at_the_bottom = use_libc;
  backtrace(&(void*){0}, 1);  // its first call loads libgcc
  sigaction(SIGPROF,
            &(struct sigaction){.sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART},
            NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_NODEFER}, NULL);
  pthread_t threads[THREADS];
  for (uintptr_t i = 1; i < THREADS; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  work(NULL);
  for (int i = 1; i < THREADS; ++i) pthread_join(threads[i], NULL);
  printf(
      "%ld points, %ld disagreements\n%ld frames, %ld stacks to the root, %ld crashes of glibc\n",
      wanted, (long)disagreements, (long)frames, (long)whole, (long)glibc_crashes);
  return disagreements != 0;
}
