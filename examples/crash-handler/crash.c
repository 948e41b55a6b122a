// Prints the stack when the program crashes. Sidecars are in the current directory, each named as
// its binary is, with ".uwt" added.
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool.h>

enum { MAX_MODULES = 256, MAX_FRAMES = 128 };

static unspool_module modules[MAX_MODULES];
static int probe[2];

// A crashed program's stack may point anywhere. The kernel checks what is written to a pipe.
static bool read_safely(void* context, uint64_t address, void* buffer, size_t size) {
  (void)context;
  const ssize_t written = write(probe[1], (const void*)(uintptr_t)address, size);
  return written > 0 && read(probe[0], buffer, written) == (ssize_t)size;
}

static unspool_space space = {modules, 0, read_safely, NULL};

static int add_module(struct dl_phdr_info* info, size_t size, void* data) {
  (void)size, (void)data;
  char path[4096];
  snprintf(path, sizeof path, "%s.uwt",
           basename(*info->dlpi_name ? info->dlpi_name : program_invocation_name));
  const char* error;
  const unspool_table* table = unspool_open_loaded(path, info, &error);
  if (!table && access(path, F_OK) == 0) fprintf(stderr, "%s: %s\n", path, error);
  for (const ElfW(Phdr)* segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
       ++segment) {
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
        space.module_count == MAX_MODULES)
      continue;
    const uint64_t start = info->dlpi_addr + segment->p_vaddr;
    modules[space.module_count++] =
        (unspool_module){start, start + segment->p_memsz, info->dlpi_addr, table};
  }
  return 0;
}

static int by_start(const void* a, const void* b) {
  return ((const unspool_module*)a)->start < ((const unspool_module*)b)->start ? -1 : 1;
}

static void say(const char* text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) _exit(2);
}

static void on_crash(int number, siginfo_t* info, void* context) {
  (void)info;
  unspool_registers registers;
  unspool_registers_from_context(&registers, context);
  uint64_t pcs[MAX_FRAMES];
  unspool_end end;
  const size_t depth =
      unspool_walk_scalable(&space, &registers, unspool_vector_bytes(), pcs, MAX_FRAMES, &end);
  for (size_t i = 0; i < depth; ++i) {
    char line[] = "0x0000000000000000\n";
    for (int digit = 0; digit < 16; ++digit)
      line[17 - digit] = "0123456789abcdef"[pcs[i] >> 4 * digit & 15];
    say(line);
  }
  say(unspool_end_name(end));
  say("\n");
  _exit(128 + number);
}

static void install_crash_handler(void) {
  static char stack[1 << 16];
  dl_iterate_phdr(add_module, NULL);
  qsort(modules, space.module_count, sizeof *modules, by_start);
  if (pipe(probe) != 0) return;
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
}

static int* volatile nowhere;

static int compare_badly(const void* a, const void* b) {
  return *(const int*)a - *(const int*)b + *nowhere;
}

int main(void) {
  install_crash_handler();
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare_badly);
  return numbers[0];
}
