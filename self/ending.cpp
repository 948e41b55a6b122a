#include "self/ending.h"

#include <ucontext.h>

#include <atomic>

#include "runtime/unspool.h"
#include "self/rules.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __libc_stack_end;

namespace unspool::self {
namespace {

constinit std::atomic<uintptr_t> end_of_coroutines;

// makecontext() plants the address of code that has no name, and no call before it.
[[gnu::constructor]] void find_end_of_coroutines() {
  alignas(16) std::array<uintptr_t, 64> stack{};
  ucontext_t context{};
  context.uc_stack.ss_sp = stack.data();
  context.uc_stack.ss_size = sizeof stack;
  makecontext(&context, find_end_of_coroutines, 0);
  unspool_registers regs;
  unspool_registers_from_context(&regs, &context);
  const uintptr_t planted = kThisArch.link_register
                                ? regs.values[kThisArch.dwarf_numbers[*kThisArch.link_register]]
                                : *pointer_to<uintptr_t>(regs.values[kThisArch.dwarf_numbers[kSp]]);
  end_of_coroutines = planted & kThisArch.code_address_mask;
}

}  // namespace

// What precedes a return address has a frame. What precedes a function has none, or is padding.
bool has_frames_above(uintptr_t sp) {
  constexpr uintptr_t kWordsToSearch = 512;
  Lowered frameless;
  lower(kThisArch, {}, kThisArch.entry_row(), frameless);
  Window window;
  Modules modules;
  for (uintptr_t index = 0; index < kWordsToSearch; ++index) {
    const Bytes word = window.at(sp + index * sizeof sp, sizeof sp);
    if (word.empty()) return false;
    const uintptr_t pc = ByteReader(word).read<uintptr_t>() & kThisArch.code_address_mask;
    Module module{};
    modules.find(pc - 1, module);
    if (module.build == nullptr) continue;
    Lowered rule;
    find_rule(module, pc, true, {}, rule);
    const uwt_opcode& opcode = rule.opcode;
    const bool has_rule = opcode.command != UWT_NONE && opcode.command != UWT_UNSUPPORTED;
    if (has_rule &&
        (opcode.base != frameless.opcode.base || opcode.offset != frameless.opcode.offset))
      return true;
  }
  return false;
}

bool is_first_frame(const uwt_registers& regs) {
  // The dynamic linker calls constructors from just below the program's arguments.
  constexpr uintptr_t kLargestFirstFrame = 48;
  return regs.after_call != 0 &&
         (regs.pc == end_of_coroutines ||
          address_of(__libc_stack_end) - regs.values[UWT_SP] <= kLargestFirstFrame);
}

uintptr_t fault_address_in(const void* ucontext) {
  [[maybe_unused]] const mcontext_t& saved = static_cast<const ucontext_t*>(ucontext)->uc_mcontext;
#ifdef __x86_64__
  return saved.gregs[REG_CR2];
#elifdef __i386__
  return saved.cr2;
#elif defined(__aarch64__) || defined(__arm__)
  return saved.fault_address;
#else
  return 0;
#endif
}

}  // namespace unspool::self
