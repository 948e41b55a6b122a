// Crashes in a signal handler on its own stack, below a callback from libc, while another thread
// waits. An argument chooses another way to die.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

static volatile int counter;
static int* volatile nowhere;
static void (*volatile no_function)(void);
static volatile int is_parked;

KEEP void crash(void) { *nowhere = 1; }

KEEP void on_signal(int signal) {
  crash();
  counter += signal;
}

KEEP int compare(const void* a, const void* b) {
  raise(SIGUSR1);
  return *(const int*)a - *(const int*)b;
}

KEEP void sort(int count) {
  int numbers[count];
  for (int i = 0; i < count; ++i) numbers[i] = counter - i;
  qsort(numbers, count, sizeof *numbers, compare);
  counter += numbers[0];
}

KEEP void call_null(void) {
  no_function();
  ++counter;
}

KEEP void print_wild_string(void) { counter += printf("%d %s\n", 1, (char*)nowhere + 8); }

// As an overflow of a buffer with zeros does.
KEEP void smash(void) {
  void** top = __builtin_dwarf_cfa();
  top[counter - 1] = NULL;
  crash();
}

KEEP void park(void) {
  for (is_parked = 1; counter >= 0;) pause();
}

KEEP void* waiter(void* unused) {
  park();
  ++counter;
  return unused;
}

int main(int argc, char** argv) {
#ifdef __i386__
  // System calls go through the vDSO, which qemu 10 puts in a core only if it can be written.
  void* vdso = (void*)getauxval(AT_SYSINFO_EHDR);
  if (vdso) mprotect(vdso, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
#endif
  pthread_t thread;
  pthread_create(&thread, NULL, waiter, argv);
  // qemu's core has stale registers for a thread that is running.
  while (!is_parked) usleep(1000);
  usleep(20000);
  if (argc > 1 && strcmp(argv[1], "null") == 0) call_null();
  if (argc > 1 && strcmp(argv[1], "printf") == 0) print_wild_string();
  if (argc > 1 && strcmp(argv[1], "smash") == 0) smash();

  const size_t size = 1 << 17;
  sigaltstack(&(stack_t){.ss_sp = malloc(size), .ss_size = size}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  sort(argc + 1);
  return counter;
}
