// AArch64.
//
// A call leaves the return address in x30, so a function starts with CFA = SP and a leaf may never
// touch the stack. Others save x29 and x30 as a pair, often at the bottom of the frame, which makes
// their distance from the CFA differ with the frame's size. With pointer authentication, the saved
// x30 has a signature in its top bits. Only the low halves of v8 to v15 survive a call. A frame
// that holds SVE registers grows with VG, the vector length in 8-byte granules.
#include <elf.h>

#include "arch/arch.h"

namespace unspool {

const Arch& aarch64_arch() {
  using namespace std::string_view_literals;
  static const std::vector<std::string_view> kernel_order{
      "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
      "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
      "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc"};
  static const Arch arch = complete({
      .name = "aarch64",
      .uname_names = {"aarch64", "arm64"},
      .breakpad_name = "arm64",
      .llvm_triple = "aarch64-linux-gnu",
      .llvm_features = "+all",
      .elf_machine = EM_AARCH64,
      .word_size = 8,
      .instruction_alignment = 4,
      .stack_alignment = 16,
      .code_address_mask = (uint64_t{1} << 48) - 1,
      .signs_return_addresses = true,
      .sframe_abi = 2,
      .registers = {{"sp", 31},        {"x29", 29, true}, {"x0", 0},         {"x1", 1},
                    {"x2", 2},         {"x3", 3},         {"x4", 4},         {"x5", 5},
                    {"x6", 6},         {"x7", 7},         {"x8", 8},         {"x9", 9},
                    {"x10", 10},       {"x11", 11},       {"x12", 12},       {"x13", 13},
                    {"x14", 14},       {"x15", 15},       {"x16", 16},       {"x17", 17},
                    {"x18", 18},       {"x19", 19, true}, {"x20", 20, true}, {"x21", 21, true},
                    {"x22", 22, true}, {"x23", 23, true}, {"x24", 24, true}, {"x25", 25, true},
                    {"x26", 26, true}, {"x27", 27, true}, {"x28", 28, true}, {"x30", 30},
                    {"d8", 72, true},  {"d9", 73, true},  {"d10", 74, true}, {"d11", 75, true},
                    {"d12", 76, true}, {"d13", 77, true}, {"d14", 78, true}, {"d15", 79, true}},
      .general_count = 32,
      .frame_record = {.ends_frame = false},
      .pc_name = "pc",
      .dwarf_pc = 32,
      .dwarf_vector_granules = 46,
      .scalable_vectors = {8, {2, 4, 8, 16, 32}, NT_ARM_SVE, 8, 46},
      .link_register_name = "x30",
      .shadow_stack_name = "x18",
      .relocations = {R_AARCH64_ABS64, R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, R_AARCH64_GLOB_DAT,
                      R_AARCH64_JUMP_SLOT},
      // Hardened code has `dsb sy; isb`, or `sb`, after each return and jump. They never run.
      .padding = {"\x1f\x20\x03\xd5"sv, "\x00\x00\x00\x00"sv, "\xd4\xd4\xd4\xd4"sv,
                  "\x9f\x3f\x03\xd5\xdf\x3f\x03\xd5"sv, "\xff\x30\x03\xd5"sv},
      .perf_mask = 0x1ffffffff,
      .perf_registers = kernel_order,
      .core_registers_offset = 112,
      .core_registers = kernel_order,
      .signal_registers = kernel_order,
      .signal_trampolines = {{"\x68\x11\x80\xd2\x01\x00\x00\xd4"sv, 312}},
  });
  return arch;
}

}  // namespace unspool
