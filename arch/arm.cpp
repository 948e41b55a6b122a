// 32-bit ARM, in both ARM and Thumb state.
//
// A call leaves the return address in lr, with bit 0 set if the caller is Thumb code. Thumb code
// keeps its frame pointer in r7 and ARM code in r11, and one stack mixes both, so tables track
// both. Most binaries have no DWARF rows: .ARM.exidx describes each function as it is at its calls,
// and by default gcc gives C code no entry at all.
#include <elf.h>

#include "arch/arch.h"

namespace unspool {

const Arch& arm_arch() {
  using namespace std::string_view_literals;
  static const std::vector<std::string_view> kernel_order{"r0",  "r1", "r2", "r3", "r4",  "r5",
                                                          "r6",  "r7", "r8", "r9", "r10", "r11",
                                                          "r12", "sp", "lr", "pc"};
  static const Arch arch = complete({
      .name = "arm",
      .uname_names = {"arm", "armv5tel", "armv5tejl", "armv6l", "armv7l", "armv8l"},
      .breakpad_name = "arm",
      .llvm_triple = "armv8.4a-linux-gnueabihf",
      .llvm_features = "+neon,+crypto,+crc,+dotprod,+fullfp16,+i8mm,+bf16",
      .elf_machine = EM_ARM,
      .word_size = 4,
      .instruction_alignment = 2,
      .stack_alignment = 8,
      .code_address_mask = 0xfffffffe,
      .has_thumb = true,
      .has_literal_pools = true,
      .throws_by_exidx = true,
      .registers = {{"sp", 13},
                    {"r7", 7, true},
                    {"r11", 11, true},
                    {"r0", 0},
                    {"r1", 1},
                    {"r2", 2},
                    {"r3", 3},
                    {"r4", 4, true},
                    {"r5", 5, true},
                    {"r6", 6, true},
                    {"r8", 8, true},
                    {"r9", 9, true},
                    {"r10", 10, true},
                    {"r12", 12},
                    {"lr", 14},
                    {"d8", 264, true, 80},
                    {"d9", 265, true, 82},
                    {"d10", 266, true, 84},
                    {"d11", 267, true, 86},
                    {"d12", 268, true, 88},
                    {"d13", 269, true, 90},
                    {"d14", 270, true, 92},
                    {"d15", 271, true, 94}},
      .general_count = 15,
      .frame_pointer_count = 2,
      .frame_record = {.pointer = kFp + 1, .ends_frame = false},
      .pc_name = "pc",
      .dwarf_pc = 15,
      .link_register_name = "lr",
      .relocations = {R_ARM_ABS32, R_ARM_RELATIVE, R_ARM_IRELATIVE, R_ARM_GLOB_DAT,
                      R_ARM_JUMP_SLOT},
      .padding =
          {"\x00\xbf"sv, "\xaf\xf3\x00\x80"sv, "\xc0\x46"sv, "\x00\xf0\x20\xe3"sv,
           "\x00\x00\xa0\xe1"sv, "\x00\x00"sv, "\xd4\xd4"sv,
           // What hardened code has after each return: `dsb sy; isb`, or `sb`, in each state.
           "\x4f\xf0\x7f\xf5\x6f\xf0\x7f\xf5"sv, "\xbf\xf3\x4f\x8f\xbf\xf3\x6f\x8f"sv,
           "\x70\xf0\x7f\xf5"sv, "\xbf\xf3\x70\x8f"sv},
      .perf_mask = 0xffff,
      .perf_registers = kernel_order,
      .core_registers_offset = 72,
      .core_registers = kernel_order,
      .signal_registers = kernel_order,
      // sigreturn and rt_sigreturn, each in ARM and in Thumb state.
      .signal_trampolines = {{"\x77\x70\xa0\xe3\x00\x00\x00\xef"sv, 32},
                             {"\xad\x70\xa0\xe3\x00\x00\x00\xef"sv, 160},
                             {"\x77\x27\x00\xdf"sv, 32},
                             {"\xad\x27\x00\xdf"sv, 160},
                             {"\x4f\xf0\x77\x07\x00\xdf"sv, 32},
                             {"\x4f\xf0\xad\x07\x00\xdf"sv, 160},
                             // The kernels' own repeat the number in the instruction.
                             {"\x77\x70\xa0\xe3\x77\x00\x90\xef"sv, 32},
                             {"\xad\x70\xa0\xe3\xad\x00\x90\xef"sv, 160},
                             {"\x77\x70\xa0\xe3\x77\x00\x00\xef"sv, 32},
                             {"\xad\x70\xa0\xe3\xad\x00\x00\xef"sv, 160},
                             {"\x77\x27\x77\xdf"sv, 32},
                             {"\xad\x27\xad\xdf"sv, 160}},
      .thread_exits = {"\x01\x70\xa0\xe3\x00\x00\x00\xef"sv, "\x01\x27\x00\xdf"sv,
                       "\x4f\xf0\x01\x07\x00\xdf"sv},
      .compat_kernel = "aarch64",
      .compat_registers = {"r0",  "r1",  "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10",
                           "r11", "r12", "sp", "lr", "",   "",   "",   "",   "",   "",   "",
                           "",    "",    "",   "",   "",   "",   "",   "",   "",   "",   "pc"},
  });
  return arch;
}

}  // namespace unspool
