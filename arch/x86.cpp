// x86-64 and i386.
//
// A call pushes the return address, so a function starts with CFA = SP + one word and the return
// address just below the CFA. DWARF gives the return address a column of its own. x86-64 keeps
// 128 bytes below SP safe from signals, which is why compilers leave the rule of a popped
// register in force there; i386 has no such red zone. The two number their registers differently,
// and neither follows the order of the instruction encoding.
#include <elf.h>

#include "arch/arch.h"

namespace unspool {
namespace {

using namespace std::string_view_literals;

// What GNU as, LLVM and the linkers fill with: traps, zeros, and a nop of each length.
std::vector<std::string_view> x86_padding(std::initializer_list<std::string_view> more) {
  constexpr auto kLongestNop = "\x66\x66\x66\x66\x66\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"sv;
  std::vector padding{"\xcc"sv,
                      "\x90"sv,
                      "\x00"sv,
                      "\x66\x90"sv,
                      "\x0f\x1f\x00"sv,
                      "\x0f\x1f\x40\x00"sv,
                      "\x0f\x1f\x44\x00\x00"sv,
                      "\x66\x0f\x1f\x44\x00\x00"sv,
                      "\x0f\x1f\x80\x00\x00\x00\x00"sv,
                      "\x66\x0f\x1f\x84\x00\x00\x00\x00\x00"sv};
  for (size_t size = 8; size <= kLongestNop.size(); ++size) {
    padding.push_back(kLongestNop.substr(kLongestNop.size() - size));
  }
  padding.insert(padding.end(), more);
  return padding;
}

}  // namespace

const Arch& x86_64_arch() {
  static const Arch arch = complete({
      .name = "x86_64",
      .uname_names = {"x86_64", "amd64"},
      .breakpad_name = "x86_64",
      .llvm_triple = "x86_64-linux-gnu",
      .elf_machine = EM_X86_64,
      .word_size = 8,
      .instruction_alignment = 1,
      .stack_alignment = 16,
      .red_zone = 128,
      .code_address_mask = ~uint64_t{0},
      .sframe_abi = 3,
      .registers = {{"rsp", 7},
                    {"rbp", 6, true},
                    {"rax", 0},
                    {"rdx", 1},
                    {"rcx", 2},
                    {"rbx", 3, true},
                    {"rsi", 4},
                    {"rdi", 5},
                    {"r8", 8},
                    {"r9", 9},
                    {"r10", 10},
                    {"r11", 11},
                    {"r12", 12, true},
                    {"r13", 13, true},
                    {"r14", 14, true},
                    {"r15", 15, true}},
      .general_count = 16,
      .pc_name = "rip",
      .dwarf_pc = 16,
      .assembler_prefix = "%",
      .breakpad_prefix = "$",
      .relocations = {R_X86_64_64, R_X86_64_RELATIVE, R_X86_64_IRELATIVE, R_X86_64_GLOB_DAT,
                      R_X86_64_JUMP_SLOT},
      .padding = x86_padding({}),
      .perf_mask = 0xff0fff,
      .perf_registers = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp",
                         "rip", "",    "",    "",    "",    "",    "",    "",
                         "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"},
      .core_registers_offset = 112,
      .core_registers = {"r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8",
                         "rax", "rcx", "rdx", "rsi", "rdi", "",    "rip", "",    "",   "rsp"},
      .signal_registers = {"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi",
                           "rbp", "rbx", "rdx", "rax", "rcx", "rsp", "rip"},
      .signal_trampolines = {{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"sv, 40}},
  });
  return arch;
}

const Arch& i386_arch() {
  static const Arch arch = complete({
      .name = "i386",
      .uname_names = {"i386", "i486", "i586", "i686"},
      .breakpad_name = "x86",
      .llvm_triple = "i686-linux-gnu",
      .elf_machine = EM_386,
      .word_size = 4,
      .instruction_alignment = 1,
      .stack_alignment = 16,
      .callee_may_pop = 4,
      .code_address_mask = 0xffffffff,
      .registers = {{"esp", 4},
                    {"ebp", 5, true},
                    {"eax", 0},
                    {"ecx", 1},
                    {"edx", 2},
                    {"ebx", 3, true},
                    {"esi", 6, true},
                    {"edi", 7, true}},
      .general_count = 8,
      .pc_name = "eip",
      .dwarf_pc = 8,
      .plt_base_name = "ebx",
      .assembler_prefix = "%",
      .breakpad_prefix = "$",
      .relocations = {R_386_32, R_386_RELATIVE, R_386_IRELATIVE, R_386_GLOB_DAT, R_386_JMP_SLOT},
      // Before the long nop existed, tools padded with moves and `lea`s that change nothing.
      .padding = x86_padding({"\x8d\x76\x00"sv, "\x8d\x74\x26\x00"sv, "\x8d\xb6\x00\x00\x00\x00"sv,
                              "\x8d\xb4\x26\x00\x00\x00\x00"sv, "\x8d\xbf\x00\x00\x00\x00"sv,
                              "\x8d\xbc\x27\x00\x00\x00\x00"sv, "\x89\xf6"sv,
                              "\x2e\x8d\x74\x26\x00"sv, "\x2e\x8d\xb4\x26\x00\x00\x00\x00"sv}),
      .perf_mask = 0xffff,
      .perf_registers = {"eax", "ebx", "ecx", "edx", "esi", "edi", "ebp", "esp", "eip"},
      .core_registers_offset = 72,
      .core_registers = {"ebx", "ecx", "edx", "esi", "edi", "ebp", "eax", "", "", "", "", "", "eip",
                         "", "", "esp"},
      .signal_registers = {"edi", "esi", "ebp", "esp", "ebx", "edx", "ecx", "eax", "", "", "eip"},
      .signal_trampolines = {{"\xb8\xad\x00\x00\x00\xcd\x80"sv, 176},
                             // The old kind pops the signal number first.
                             {"\x58\xb8\x77\x00\x00\x00\xcd\x80"sv, 20, 1},
                             {"\xb8\x77\x00\x00\x00\xcd\x80"sv, 16}},
      .compat_kernel = "x86_64",
      .compat_registers = {"",    "",    "",    "",    "ebp", "ebx", "",    "", "", "",
                           "eax", "ecx", "edx", "esi", "edi", "",    "eip", "", "", "esp"},
  });
  return arch;
}

}  // namespace unspool
