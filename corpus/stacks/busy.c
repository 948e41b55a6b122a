// Spends the milliseconds of processor time that its argument gives in libc's qsort and string
// functions, in the vDSO, and in signal handlers of both kinds.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline, noclone))

static volatile size_t sink;
static char text[1 << 16], copy[1 << 16];

KEEP int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

KEEP void use_libc(void) {
  int numbers[256];
  for (int i = 0; i < 256; ++i) numbers[i] = rand();
  qsort(numbers, 256, sizeof *numbers, compare);
  for (int i = 0; i < 256; ++i) {
    const size_t size = numbers[i] % (i % 16 == 0 ? sizeof text - 64 : 200);
    memcpy(copy + i % 7, text + i % 5, size);
    sink += (size_t)strchr(text + sizeof text - 1 - size, 'y');
  }
}

KEEP void use_vdso(void) {
  struct timespec now;
  for (int i = 0; i < 512; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP void on_signal(int signal) {
  use_libc();
  sink += signal;
}

KEEP void work(void) {
  use_libc();
  use_vdso();
  raise(SIGUSR1);
  raise(SIGUSR2);
  ++sink;
}

int main(int argc, char** argv) {
  memset(text, 'x', sizeof text - 1);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_SIGINFO}, NULL);
  while (clock() < atol(argv[argc - 1]) * (CLOCKS_PER_SEC / 1000)) work();
  return 0;
}
