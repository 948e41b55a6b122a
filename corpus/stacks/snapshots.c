// Link this into a program to make it sample itself, where perf cannot: under qemu-user. A timer's
// handler copies the real registers and stack, and writes them to stdout as `perf record -o -`
// does.
#define _GNU_SOURCE
#include <limits.h>
#include <link.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <ucontext.h>
#include <unistd.h>

// A signal's context has the registers in perf's order.
#if defined(__aarch64__)
enum { REGISTERS = 33, SP = 31, PC = 32 };
#define FIRST_REGISTER regs[0]
#elif defined(__arm__)
enum { REGISTERS = 16, SP = 13, PC = 15 };
#define FIRST_REGISTER arm_r0
#elif defined(__riscv)
enum { REGISTERS = 32, SP = 2, PC = 0 };
#define FIRST_REGISTER __gregs[0]
#endif

enum { ATTR = 64, FEATURE = 80, FEATURE_ARCH = 6, STACK_ROOM = 32768 };

extern char** environ;

static void put(uint32_t type, const void* body, size_t size) {
  const struct perf_event_header header = {type, PERF_RECORD_MISC_USER, sizeof header + size};
  if (write(STDOUT_FILENO, &header, sizeof header) < 0 || write(STDOUT_FILENO, body, size) < 0)
    abort();
}

static void on_tick(int signal, siginfo_t* info, void* context) {
  static struct {
    uint64_t ip;
    uint32_t pid, tid;
    uint64_t time, abi, registers[REGISTERS], room;
    char stack[STACK_ROOM];
    uint64_t filled;
  } sample = {.abi = sizeof(long) / 4, .room = STACK_ROOM};
  unsigned long saved[REGISTERS];
  memcpy(saved, &((ucontext_t*)context)->uc_mcontext.FIRST_REGISTER, sizeof saved);
  for (int i = 0; i < REGISTERS; ++i) sample.registers[i] = saved[i];
  sample.ip = saved[PC];
  sample.pid = sample.tid = getpid();
  sample.time += 1000;
  sample.filled = (uintptr_t)environ - saved[SP];
  if (sample.filled > STACK_ROOM) sample.filled = STACK_ROOM;
  memcpy(sample.stack, (void*)saved[SP], sample.filled);
  put(PERF_RECORD_SAMPLE, &sample, sizeof sample);
}

static void put_mapping(uint64_t start, uint64_t size, uint64_t offset, const char* path) {
  struct {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    char path[PATH_MAX];
  } mapping = {getpid(), getpid(), start, size, offset};
  strcpy(mapping.path, path);
  put(PERF_RECORD_MMAP, &mapping, sizeof mapping);
}

// A newer qemu has a vDSO. perf would keep a copy of it; ours leaves out the section headers, which
// may not be mapped.
static const char* copy_vdso(const ElfW(Ehdr) * image, size_t size) {
  ElfW(Ehdr) header = *image;
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  const char* path = "./emulated.so";
  FILE* file = fopen(path, "w");
  if (file == NULL) abort();
  fwrite(&header, sizeof header, 1, file);
  fwrite(image + 1, size - sizeof header, 1, file);
  fclose(file);
  return path;
}

static int put_object(struct dl_phdr_info* object, size_t size, void* unused) {
  const char* path = *object->dlpi_name ? object->dlpi_name : (const char*)getauxval(AT_EXECFN);
  for (const ElfW(Phdr)* each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
       ++each) {
    if (each->p_type != PT_LOAD || !(each->p_flags & PF_X)) continue;
    const uintptr_t start = object->dlpi_addr + each->p_vaddr;
    if (start == getauxval(AT_SYSINFO_EHDR)) path = copy_vdso((void*)start, each->p_filesz);
    put_mapping(start, each->p_memsz, each->p_offset, path);
  }
  return 0;
}

// Handlers return to a page of the kernel's, whose contents no recording has.
static void put_signal_page(int signal) {
  const uintptr_t page = (uintptr_t)__builtin_return_address(0) & -4096;
  struct dl_find_object object;
  if (_dl_find_object((void*)page, &object) != 0) put_mapping(page, 4096, 0, "[vdso]");
}

__attribute__((constructor)) static void start(void) {
  if (write(STDOUT_FILENO, "PERFILE2\x10\0\0\0\0\0\0", 16) < 0) abort();
  const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                       .size = sizeof attr,
                                       .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                      PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                                                      PERF_SAMPLE_STACK_USER,
                                       .sample_regs_user = (1ULL << REGISTERS) - 1,
                                       .sample_stack_user = STACK_ROOM};
  put(ATTR, &attr, sizeof attr);

  struct utsname names;
  struct {
    uint64_t id;
    uint32_t size;
    char name[68];
  } arch = {FEATURE_ARCH, sizeof arch.name};
  uname(&names);
  strcpy(arch.name, names.machine);
  put(FEATURE, &arch, sizeof arch);

  dl_iterate_phdr(put_object, NULL);
  signal(SIGUSR1, put_signal_page);
  raise(SIGUSR1);
  sigaction(SIGALRM,
            &(struct sigaction){.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART},
            NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
}

__attribute__((destructor)) static void stop(void) { signal(SIGALRM, SIG_IGN); }
