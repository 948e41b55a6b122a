// The registers in this machine's own ucontext_t.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for the names of x86's registers
#include <sys/auxv.h>
#include <ucontext.h>

#include "runtime/unspool.h"

void unspool_registers_from_context(unspool_registers* registers, const void* ucontext) {
  const mcontext_t* context = &((const ucontext_t*)ucontext)->uc_mcontext;
  uint64_t* values = registers->values;
  unsigned count = 0;
#if defined(__x86_64__)
  static const int by_dwarf[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
  for (; count < 16; ++count) values[count] = context->gregs[by_dwarf[count]];
  registers->pc = context->gregs[REG_RIP];
#elif defined(__i386__)
  static const int by_dwarf[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX,
                                 REG_ESP, REG_EBP, REG_ESI, REG_EDI};
  for (; count < 8; ++count) values[count] = (uint32_t)context->gregs[by_dwarf[count]];
  registers->pc = (uint32_t)context->gregs[REG_EIP];
#elif defined(__aarch64__)
  for (; count < 31; ++count) values[count] = context->regs[count];
  values[count++] = context->sp;
  registers->pc = context->pc;
#elif defined(__arm__)
  for (; count < 15; ++count) values[count] = (&context->arm_r0)[count];
  registers->pc = context->arm_pc;
#elif defined(__riscv)
  for (; count < 32; ++count) values[count] = count == 0 ? 0 : context->__gregs[count];
  registers->pc = context->__gregs[0];
#else
  // A host of another kind can still walk stacks that it is given.
  (void)context;
  (void)values;
  registers->pc = 0;
#endif
  registers->known = (uint32_t)(((uint64_t)1 << count) - 1);
}

// The instructions are given as numbers, since the library is built for processors without them.
size_t unspool_vector_bytes(void) {
#if defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) == 0) return 0;
  register size_t bytes __asm__("x0");
  __asm__ volatile(".inst 0x04bf5020" : "=r"(bytes));  // rdvl x0, #1
  return bytes;
#elif defined(__riscv)
  if ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) == 0) return 0;
  size_t bytes;
  __asm__ volatile("csrr %0, 0xc22" : "=r"(bytes));  // vlenb
  return bytes;
#else
  return 0;
#endif
}
