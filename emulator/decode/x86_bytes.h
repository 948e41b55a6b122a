// What can be told of an x86 instruction from its bytes alone.
#pragma once

#include "emulator/decode/lifter.h"

namespace unspool {

// Its size and its displacement. 32 bytes can be read at `code`.
Encoding measure_x86(const uint8_t* code, bool is_64_bit);

// A long branch by this much would land on its own operand. It is the addend of a relocation that
// the loader has yet to apply, in a library that was not compiled as position-independent.
constexpr int32_t kUnrelocatedBranch = -4;

struct X86Prefixes {
  bool repeats = false;
  bool short_operand = false;
  bool short_address = false;
};

// An instruction, and what follows it, spelt the one way that LLVM reads as a processor would.
struct RespeltX86 {
  llvm::SmallVector<uint8_t, Encoding::kMaxSize> bytes;
  uint8_t dropped = 0;  // how many bytes the instruction lost
  X86Prefixes prefixes;
};
RespeltX86 respell_x86(Bytes code, bool is_64_bit);

}  // namespace unspool
