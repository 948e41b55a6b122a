// Spends a second under each of a few known chains of calls, for scripts/arm64-guest.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>
#endif

#define APART __attribute__((noipa))

static sigjmp_buf after_signal;
static volatile unsigned sink;

APART static void step(void) { ++sink; }

APART static void spin(void) {
  for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC;) {
    for (int i = 0; i < 100000; ++i) step();
  }
}

APART static void on_signal(int number) {
  spin();
  siglongjmp(after_signal, number);
}

// A leaf, so only the signal frame has its return address.
APART static void fault(volatile int* nowhere) { *nowhere = 0; }

APART static int compare(const void* left, const void* right) {
  fault(NULL);
  return left != right;
}

APART static void sort(void) {
  int numbers[8] = {0};
  signal(SIGSEGV, on_signal);
  if (sigsetjmp(after_signal, 1) == 0) qsort(numbers, 8, sizeof *numbers, compare);
}

APART static void read_clock(void) {
  struct timespec now;
  for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC;) {
    for (int i = 0; i < 1000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

// With SVE, the size of this frame depends on the vector length.
APART static void hold_vector(void) {
#ifdef __ARM_FEATURE_SVE
  svint32_t vector = svdup_s32(1);
#else
  int vector = 1;
#endif
  __asm__ volatile("" : : "r"(&vector) : "memory");
  spin();
}

APART static void* in_thread(void* result) {
  hold_vector();
  return result;
}

int main(void) {
  sort();
  read_clock();
  pthread_t thread;
  return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);
}
