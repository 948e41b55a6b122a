// speed PLUGIN: times unspool_backtrace() and libunwind's unw_backtrace() on the same varied
// stacks. Prints pairs of means of the middle half, in nanoseconds: warm; warm through a plug-in;
// the first walk of a process; and its second, on another stack.
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <unspool_self.h>

#include "corpus/self/calls.h"

enum { OURS, THEIRS, NEITHER, WAYS };
enum { CAPACITY = 128, STACKS = 50000, BATCH = 1000, PROCESSES = 101 };

static int way;
static size_t depth;
static double taken;
static void (*enter)(void (*)(unsigned long), unsigned long);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void walk(unsigned long path) {
  uint64_t pcs[CAPACITY];
  const double start = now();
  if (way == OURS) depth = unspool_backtrace(NULL, pcs, CAPACITY, NULL);
  if (way == THEIRS) depth = unw_backtrace((void**)pcs, CAPACITY);
  taken = now() - start;
}

static void start(unsigned long path) { descend(path); }

// A stack of 16 to 55 frames.
static double time_stack(unsigned number, bool in_plugin) {
  const unsigned long calls = 10 + number % 40;
  in_plugin ? enter(start, number << 8 | calls) : start(number << 8 | calls);
  if (way != NEITHER && depth < calls + 5) exit(1);
  return taken;
}

static int by_time(const void* a, const void* b) { return *(double*)a < *(double*)b ? -1 : 1; }

// A median would be a multiple of the clock's tick, which can be 10 ns.
static double midmean(double* times, size_t count) {
  qsort(times, count, sizeof *times, by_time);
  double sum = 0;
  for (size_t i = 0; i < count / 2; ++i) sum += times[count / 4 + i];
  return sum / (count / 2);
}

// Less what reading the clock takes.
static void time_warm(bool in_plugin) {
  static double times[WAYS][STACKS];
  for (unsigned first = 0; first < STACKS; first += BATCH) {
    for (way = 0; way < WAYS; ++way) {
      for (unsigned i = first; i < first + BATCH; ++i) times[way][i] = time_stack(i, in_plugin);
    }
  }
  for (way = OURS; way <= THEIRS; ++way)
    printf("%f\n", midmean(times[way], STACKS) - midmean(times[NEITHER], STACKS));
}

int main(int count, char** arguments) {
  at_the_bottom = walk;
  enter = dlsym(dlopen(arguments[1], RTLD_NOW), "enter");
  double(*cold)[PROCESSES] =
      mmap(NULL, 4 * sizeof *cold, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (unsigned i = 0; i < PROCESSES; ++i) {
    for (way = OURS; way <= THEIRS; ++way) {
      if (fork() == 0) {
        now();
        cold[way][i] = time_stack(i, false);
        cold[2 + way][i] = time_stack(PROCESSES + i, false);
        _exit(0);
      }
      int status;
      if (wait(&status) < 0 || status != 0) return 1;
    }
  }
  time_warm(false);
  time_warm(true);
  for (int i = 0; i < 4; ++i) printf("%f\n", midmean(cold[i], PROCESSES));
}
