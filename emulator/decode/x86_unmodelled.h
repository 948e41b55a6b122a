#pragma once

#include "emulator/decode/x86_operands.h"

namespace unspool {

// What an opcode that is not modelled may write, beyond the registers that LLVM lists.
struct X86Writes {
  enum class Memory : uint8_t {
    none,
    operand,         // all `size` bytes of its memory operand
    maybe_operand,   // some of them, or what was there already
    bit_of_operand,  // a bit at any distance from it
    rows,            // from the base of its memory operand, with the index as a stride
    string,          // an element at rdi, or with a prefix rcx of them
    at_destination,  // at most `size` bytes at rdi
    at_register,     // at the address in its first operand
    cache_line,      // around the address in rax
  };
  Memory memory = Memory::none;
  uint16_t size = 0;
  bool moves_from_vector = false;   // where a general register may have been waiting
  bool leaves_the_program = false;  // for an enclave or a hypervisor, which may change any register
  bool is_exotic = false;
};

// `mnemonic` is the capitals that start LLVM's name for the opcode.
X86Writes x86_writes_of(const LlvmMc& llvm, const LlvmMc::Decoded& decoded,
                        std::string_view mnemonic, bool has_memory_operand);

void lift_unmodelled_x86(const LlvmMc& llvm, const X86Writes& writes, X86Instruction& instruction);

// For bytes that LLVM does not decode. Returns false unless they are of AVX10.2, which came after
// LLVM 19.
bool lift_avx10(const Arch& arch, const X86Registers& registers, Bytes code, Draft& draft);

}  // namespace unspool
