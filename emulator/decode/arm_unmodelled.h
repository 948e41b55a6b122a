#pragma once

#include "emulator/decode/llvm_mc.h"
#include "emulator/decode/word.h"

namespace unspool {

// An instruction of 32-bit ARM that Capstone's operands do not model.
struct ArmInstruction : Word {  // in Thumb, with the first halfword on top
  const Arch& arch;
  const LlvmMc& llvm;
  const LlvmMc::Decoded& decoded;
  bool thumb;
  Draft& draft;
};

// Returns false if it goes somewhere that is not followed.
bool lift_unmodelled_arm(const ArmInstruction& instruction);

}  // namespace unspool
