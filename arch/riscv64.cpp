// 64-bit RISC-V.
//
// A call leaves the return address in ra, so a function starts with CFA = SP. The frame pointer s0,
// where there is one, equals the CFA. Immediates have 12 bits, so a large frame is allocated in two
// steps, the second through a constant built in a temporary. Code built for size calls shared
// prologues with t0 as the link register. gcc 12 gives C code no unwind tables by default.
#include <elf.h>

#include "arch/arch.h"

namespace unspool {

const Arch& riscv64_arch() {
  using namespace std::string_view_literals;
  constexpr uint32_t kVectorNote = 0x901;  // NT_RISCV_VECTOR
  static const std::vector<std::string_view> kernel_order{
      "pc", "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
      "a1", "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
      "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"};
  static const Arch arch = complete({
      .name = "riscv64",
      .uname_names = {"riscv64"},
      .breakpad_name = "riscv64",
      .llvm_triple = "riscv64-linux-gnu",
      .llvm_features = "+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbc,+zbs,+zcb,+zfa,+zfh,+zicbom,+zicbop,"
                       "+zicboz,+zicond,+zihintpause,+zawrs,+zimop,+zcmop,+zk,+zks,+zvbb,"
                       "+zvbc,+zvkg,+zvkned,+zvknhb,+zvksed,+zvksh,+zvfh",
      .elf_machine = EM_RISCV,
      .word_size = 8,
      .instruction_alignment = 2,
      .stack_alignment = 16,
      .code_address_mask = ~uint64_t{0},
      .registers = {{"sp", 2},         {"s0", 8, true},    {"ra", 1},         {"gp", 3},
                    {"tp", 4},         {"t0", 5},          {"t1", 6},         {"t2", 7},
                    {"s1", 9, true},   {"a0", 10},         {"a1", 11},        {"a2", 12},
                    {"a3", 13},        {"a4", 14},         {"a5", 15},        {"a6", 16},
                    {"a7", 17},        {"s2", 18, true},   {"s3", 19, true},  {"s4", 20, true},
                    {"s5", 21, true},  {"s6", 22, true},   {"s7", 23, true},  {"s8", 24, true},
                    {"s9", 25, true},  {"s10", 26, true},  {"s11", 27, true}, {"t3", 28},
                    {"t4", 29},        {"t5", 30},         {"t6", 31},        {"fs0", 40, true},
                    {"fs1", 41, true}, {"fs2", 50, true},  {"fs3", 51, true}, {"fs4", 52, true},
                    {"fs5", 53, true}, {"fs6", 54, true},  {"fs7", 55, true}, {"fs8", 56, true},
                    {"fs9", 57, true}, {"fs10", 58, true}, {"fs11", 59, true}},
      .general_count = 31,
      .frame_record = {.link = -2, .return_address = -1, .end = 0},
      .pc_name = "pc",
      .dwarf_pc = 64,  // the "alternate frame return column"; the psABI gives the PC no number
      .dwarf_vector_granules = 0x1c22,  // vlenb
      .scalable_vectors = {1, {16, 32, 64, 128}, kVectorNote, 32},
      .link_register_name = "ra",
      .shadow_stack_name = "gp",
      .relocations = {R_RISCV_64, R_RISCV_RELATIVE, R_RISCV_IRELATIVE, R_RISCV_64,
                      R_RISCV_JUMP_SLOT},
      .padding = {"\x01\x00"sv, "\x13\x00\x00\x00"sv, "\x00\x00"sv},
      .perf_mask = 0xffffffff,
      .perf_registers = kernel_order,
      .core_registers_offset = 112,
      .core_registers = kernel_order,
      .signal_registers = kernel_order,
      .signal_trampolines = {{"\x93\x08\xb0\x08\x73\x00\x00\x00"sv, 304},
                             // With a landing pad first.
                             {"\x17\x00\x00\x00\x93\x08\xb0\x08\x73\x00\x00\x00"sv, 304, 4}},
  });
  return arch;
}

}  // namespace unspool
