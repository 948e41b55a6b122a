// Runs single instructions, each from given registers and memory, and records what they changed.
//
//   runner MEMORIES <TRIALS >RESULTS
//
// enter() loads every register and jumps to the instruction. Wherever that goes next there is a
// trap or no memory, so a signal comes, and its context has the registers. The handler never
// returns: it enters the next trial. An instruction can still wreck this process, and it is then
// started again.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "trial.h"

// Each architecture has its trap, enter(), and read_context().
#if defined(__x86_64__) || defined(__i386__)
static const uint32_t trap = 0xf4f4f4f4;
static const struct {
  unsigned ours, bit;
} flag_bits[] = {{TRIAL_CARRY, 0}, {TRIAL_ZERO, 6}, {TRIAL_NEGATIVE, 7}, {TRIAL_OVERFLOW, 11}};
uintptr_t destination;

// Masks select every element.
static void enter(const struct trial* trial, uint8_t* code) {
  uintptr_t flags = 0;
  for (int i = 0; i < 4; ++i) {
    if ((trial->before.flags ^ TRIAL_CARRY) & flag_bits[i].ours) flags |= 1U << flag_bits[i].bit;
  }
  destination = (uintptr_t)code;
  if (__builtin_cpu_supports("avx512bw")) {
    __asm__ volatile(".irp n,1,2,3,4,5,6,7; kxnorq %k0, %k0, %k\\n; .endr");
  }
  __asm__ volatile(
      ".irp n,0,2,4,6; pcmpeqd %%xmm\\n, %%xmm\\n; .endr\n"
      ".irp n,0,2,4,6; pcmpeqd %%mm\\n, %%mm\\n; .endr\n"
      "emms; fldpi; fldpi; push %1; popf; .set at, 8\n"
#ifdef __x86_64__
      ".irp r,rdx,rcx,rbx,rsi,rdi,rbp,rsp,r8,r9,r10,r11,r12,r13,r14,r15\n"
#else
      ".irp r,ecx,edx,ebx,esp,ebp,esi,edi\n"
#endif
      "mov at(%0), %%\\r; .set at, at + 8; .endr\n"
      "mov (%0), %0; jmp *destination"
      :
      : "a"(&trial->before), "r"(flags)
      : "memory");
}

static void read_context(const ucontext_t* context, struct trial_registers* registers) {
  const greg_t* saved = context->uc_mcontext.gregs;
#ifdef __x86_64__
  static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};
  registers->pc = saved[REG_RIP];
#else
  static const int order[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX,
                              REG_ESP, REG_EBP, REG_ESI, REG_EDI};
  registers->pc = (uintptr_t)saved[REG_EIP];
#endif
  for (unsigned i = 0; i < sizeof order / sizeof *order; ++i)
    registers->general[i] = (uintptr_t)saved[order[i]];
  registers->flags = TRIAL_CARRY;
  for (int i = 0; i < 4; ++i) {
    if (saved[REG_EFL] >> flag_bits[i].bit & 1) registers->flags ^= flag_bits[i].ours;
  }
}

#elif defined(__aarch64__)
static const uint32_t trap = 0;

// The jump needs a register, which an instruction before the trial's then loads.
static void enter(const struct trial* trial, uint8_t* code) {
  const uint32_t load_x0 = 0x58ffffc0;  // ldr x0, .-8
  memcpy(code - 12, &trial->before.general[0], 8);
  memcpy(code - 4, &load_x0, 4);
  register const void* jump __asm__("x0") = code - 4;
  register const void* from __asm__("x1") = &trial->before;
  __asm__ volatile(
      ".arch armv9-a+sme\n"
      "cbz %w2, 1f; smstart; 1: msr nzcv, %3\n"
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
      "ptrue p\\n\\().b; ldr d\\n, [x1, 256 + 8 * \\n]; .endr\n"
      "ldr x2, [x1, 8 * 31]; mov sp, x2\n"
      ".irp n,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,1\n"
      "ldr x\\n, [x1, 8 * \\n]; .endr; br x0"
      :
      : "r"(jump), "r"(from), "r"((int)trial->alternate), "r"(trial->before.flags << 28)
      : "memory");
}

static void read_context(const ucontext_t* context, struct trial_registers* registers) {
  const mcontext_t* saved = &context->uc_mcontext;
  const struct fpsimd_context* vectors = (const void*)saved->__reserved;
  memcpy(registers->general, saved->regs, sizeof saved->regs);
  registers->general[31] = saved->sp;
  for (int i = 0; i < 32; ++i) registers->floating[i] = vectors->vregs[i];
  registers->flags = saved->pstate >> 28 & 15;
  registers->pc = saved->pc;
}

#elif defined(__arm__)
static const uint32_t trap = 0xe7f000f0;

static void enter(const struct trial* trial, uint8_t* code) {
  static uint32_t words[16];
  for (int i = 0; i < 15; ++i) words[i] = trial->before.general[i];
  words[15] = (uintptr_t)code + trial->alternate;
  __asm__ volatile("vldm %1, {d0-d15}; vmsr fpscr, %2; msr apsr_nzcvq, %2; ldm %0, {r0-r15}"
                   :
                   : "r"(words), "r"(trial->before.floating),
                     "r"((uint32_t)trial->before.flags << 28)
                   : "memory");
}

static void read_context(const ucontext_t* context, struct trial_registers* registers) {
  const mcontext_t* saved = &context->uc_mcontext;
  const unsigned long* general = (const void*)&saved->arm_r0;
  for (int i = 0; i < 15; ++i) registers->general[i] = general[i];
  // The floating-point registers follow a magic number and a size.
  memcpy(registers->floating, context->uc_regspace + 2, sizeof registers->floating);
  registers->flags = saved->arm_cpsr >> 28;
  registers->pc = saved->arm_pc;
}

#else
static const uint32_t trap = 0;

// The jump needs a register, which an instruction before the trial's then loads.
static void enter(const struct trial* trial, uint8_t* code) {
  const uint32_t load_t6 = 0xff8fbf83;  // ld t6, -8(t6)
  memcpy(code - 12, &trial->before.general[31], 8);
  memcpy(code - 4, &load_t6, 4);
  register const void* jump __asm__("t6") = code - 4;
  register const void* from __asm__("t5") = &trial->before;
  __asm__ volatile(
      ".option push; .option arch, +v\n"
      "vsetivli zero, %2, e32, m1, tu, mu; vmv.v.i v0, -1; .option pop\n"
      ".irp n,8,9,18,19,20,21,22,23,24,25,26,27; fld f\\n, 256 + 8 * \\n(t5); .endr\n"
      ".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
      "ld x\\n, 8 * \\n(t5); .endr; jr t6"
      :
      : "r"(jump), "r"(from), "i"(TRIAL_VECTOR_ELEMENTS)
      : "memory");
}

static void read_context(const ucontext_t* context, struct trial_registers* registers) {
  const mcontext_t* saved = &context->uc_mcontext;
  memcpy(registers->general, saved->__gregs, sizeof registers->general);
  memcpy(registers->floating, saved->__fpregs.__d.__f, sizeof registers->floating);
  registers->pc = saved->__gregs[0];
}
#endif

#ifdef __arm__
#define IS_THUMB(trial) (trial)->alternate
#else
#define IS_THUMB(trial) 0
#endif

static const uint32_t thumb_trap = 0xde00de00;
static uint64_t* const data = (uint64_t*)TRIAL_DATA;
static struct trial_memories memories;
static struct trial current;

static void fill(void* start, size_t size, uint32_t word) {
  for (size_t i = 0; i < size / 4; ++i) ((uint32_t*)start)[i] = word;
}

static void enter_next(void) {
  static int loaded = -1;
  // read() and write() would use the thread pointer, which a trial may have changed.
  if (syscall(SYS_read, 0, &current, sizeof current) != sizeof current) _exit(0);
  if (loaded != current.memory) memcpy(data, memories.words[current.memory], TRIAL_DATA_SIZE);
  loaded = current.memory;
  uint8_t* code = (uint8_t*)(IS_THUMB(&current) ? TRIAL_THUMB_CODE : TRIAL_CODE);
  code += TRIAL_CODE_SIZE / 2;
  fill(code, sizeof current.code, IS_THUMB(&current) ? thumb_trap : trap);
  memcpy(code, current.code, current.size);
  enter(&current, code);
}

static void on_trap(int signal, siginfo_t* info, void* context) {
  (void)signal;
  (void)info;
  read_context(context, &current.after);
  const uint64_t* original = memories.words[current.memory];
  for (unsigned i = 0; i < TRIAL_DATA_SIZE / 8; ++i) {
    if (data[i] == original[i]) continue;
    const unsigned count = current.change_count++;
    current.changes[count < TRIAL_CHANGES ? count : TRIAL_CHANGES - 1] =
        (struct trial_change){i * 8, data[i]};
    data[i] = original[i];
  }
  syscall(SYS_write, 1, &current, sizeof current);
  enter_next();
}

// An instruction may jump to itself.
static void on_tick(int signal) {
  static uint32_t last = UINT32_MAX;
  if (last == current.number) _exit(signal);
  last = current.number;
}

static void* map_at(uintptr_t address, size_t size) {
  void* mapped = mmap((void*)address, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (mapped == MAP_FAILED) _exit(2);
  return mapped;
}

int main(int argc, char** argv) {
  const int descriptor = argc == 2 ? open(argv[1], O_RDONLY) : -1;
  if (read(descriptor, &memories, sizeof memories) != sizeof memories) return 2;
  close(descriptor);

  // Data is never run: it could hold a system call.
  mprotect(map_at(TRIAL_DATA, TRIAL_DATA_SIZE), TRIAL_DATA_SIZE, PROT_READ | PROT_WRITE);
  fill(map_at(TRIAL_CODE, TRIAL_CODE_SIZE), TRIAL_CODE_SIZE, trap);
  fill(map_at(TRIAL_THUMB_CODE, TRIAL_CODE_SIZE), TRIAL_CODE_SIZE, thumb_trap);

  static char stack[1 << 18];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  const struct sigaction trapped = {.sa_sigaction = on_trap,
                                    .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  const int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP};
  for (unsigned i = 0; i < sizeof signals / sizeof *signals; ++i)
    sigaction(signals[i], &trapped, NULL);
  sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_ONSTACK}, NULL);
  setitimer(ITIMER_PROF, &(struct itimerval){{.tv_usec = 100000}, {.tv_usec = 100000}}, NULL);
  enter_next();
}
