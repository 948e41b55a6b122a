// Prints the percentage of its processor time that interrupts take, from below 40 frames. It reads
// the clock in a loop and adds up the gaps, so other work on the machine hardly changes the answer.
#include <stdio.h>
#include <time.h>

enum { DEPTH = 40, SHORTEST_GAP = 500, LONGEST_INTERRUPT = 200000 };
static const long kNanoseconds = 1000000000;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static double measure(void) {
  long running = 0;
  long interrupted = 0;
  for (long last = now(); running < kNanoseconds;) {
    const long gap = now() - last;
    last += gap;
    if (gap < SHORTEST_GAP) running += gap;
    if (gap >= SHORTEST_GAP && gap < LONGEST_INTERRUPT) interrupted += gap;
  }
  return 100.0 * (double)interrupted / (double)running;
}

__attribute__((noinline)) static double descend(int depth) {
  volatile char locals[200];
  locals[0] = 0;
  return (depth == 0 ? measure() : descend(depth - 1)) + locals[0];
}

int main(void) { printf("%.2f\n", descend(DEPTH)); }
