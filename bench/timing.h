// What the benchmarks in C and C++ share.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline int ascending(const void* a, const void* b) {
  return *(const double*)a < *(const double*)b ? -1 : 1;
}

static inline double median(double* times, size_t count) {
  qsort(times, count, sizeof *times, ascending);
  return times[(count - 1) / 2];
}

// Each does some work, and returns how many items that was.
typedef size_t (*contender)(void);

// Lets the contenders take turns, and prints the median time of each for an item, in nanoseconds.
static inline void print_medians(const contender* contenders, size_t count, unsigned repeats) {
  enum { ROUNDS = 11, MAX_CONTENDERS = 8 };
  double times[MAX_CONTENDERS][ROUNDS];
  for (unsigned round = 0; round < ROUNDS; ++round) {
    for (size_t i = 0; i < count; ++i) {
      size_t items = 0;
      const double start = now_ns();
      for (unsigned repeat = 0; repeat < repeats; ++repeat) items += contenders[i]();
      times[i][round] = (now_ns() - start) / items;
    }
  }
  for (size_t i = 0; i < count; ++i) printf("%g\n", median(times[i], ROUNDS));
}
