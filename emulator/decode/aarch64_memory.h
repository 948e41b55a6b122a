#pragma once

#include "emulator/decode/llvm_mc.h"
#include "emulator/decode/word.h"

namespace unspool {

// One AArch64 instruction while it is being lifted.
struct Aarch64Instruction : Word {
  // A field of five bits names a register. Number 31 is the zero register or the stack pointer.
  Register general(unsigned low) const {
    return field(low + 4, low) == 31 ? kNoRegister : general_or_sp(low);
  }
  Register general_or_sp(unsigned low) const { return arch.by_dwarf[field(low + 4, low)]; }

  // kNoRegister but for v8 to v15, whose low 64 bits are all that is followed.
  Register vector(unsigned low, unsigned later = 0) const {
    constexpr unsigned kDwarfV0 = 64;
    return arch.from_dwarf(kDwarfV0 + (field(low + 4, low) + later) % 32).value_or(kNoRegister);
  }

  const Arch& arch;
  const LlvmMc& llvm;
  const LlvmMc::Decoded* decoded;  // null if the instruction is newer than LLVM
  Draft& draft;
  Register value = temporary(arch, 0);
  Register pointer = temporary(arch, 1);
};

// Returns false unless it is a load or a store, of any extension.
bool lift_aarch64_memory(const Aarch64Instruction& instruction);

}  // namespace unspool
