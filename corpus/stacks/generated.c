// Runs generated code on x86-64, and names it as a real runtime would.
//
// With "python", that is CPython's trampoline, named in a perf map. With "jitdump", it is two
// functions in turn at one address, logged in a jitdump file.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef void Generated(int, int, int, void (*callee)(void));

static Generated* code;
static volatile long sum;

// What tells CPython's layout that it applies.
void PyUnstable_WritePerfMapEntry(void) {}

static void spin(void) {
  const clock_t end = clock() + CLOCKS_PER_SEC / 20;
  while (clock() < end) {
    for (int i = 0; i < 100000; ++i) sum += i;
  }
}

__attribute__((noinline)) static void first(void) { spin(); }
__attribute__((noinline)) static void second(void) { spin(); }

static void as_python(void) {
  // sub $8, %rsp; call *%rcx; add $8, %rsp; ret
  static const char trampoline[] = "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3";
  memcpy(code, trampoline, sizeof trampoline);
  char path[64];
  snprintf(path, sizeof path, "perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx b py::work:work.py\n", (unsigned long)code);
  fclose(map);
  code(0, 0, 0, first);
}

static void log_code(FILE* dump, const char* name, uint64_t id) {
  // push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret
  static const char framed[] = "\x55\x48\x89\xe5\xff\xd1\x5d\xc3";
  memcpy(code, framed, sizeof framed);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const struct {
    uint32_t type, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t mapping, address, code_size, id;
  } load = {0,
            sizeof load + strlen(name) + 1 + sizeof framed,
            now.tv_sec * 1000000000ULL + now.tv_nsec,
            getpid(),
            getpid(),
            (uintptr_t)code,
            (uintptr_t)code,
            sizeof framed,
            id};
  fwrite(&load, sizeof load, 1, dump);
  fwrite(name, strlen(name) + 1, 1, dump);
  fwrite(framed, sizeof framed, 1, dump);
  fflush(dump);
}

static void as_jit(void) {
  char path[64];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  FILE* dump = fopen(path, "w+");
  const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
  fwrite(header, sizeof header, 1, dump);
  mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
  log_code(dump, "calls_first", 1);
  code(0, 0, 0, first);
  log_code(dump, "calls_second", 2);
  code(0, 0, 0, second);
}

int main(int count, char** arguments) {
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (count > 1 && strcmp(arguments[1], "python") == 0) {
    as_python();
  } else {
    as_jit();
  }
  return 0;
}
