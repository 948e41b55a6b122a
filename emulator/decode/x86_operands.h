// The effects of the x86 instructions that move values or the stack, from Capstone's operands.
#pragma once

#include "emulator/decode/capstone.h"
#include "emulator/decode/lifter.h"

namespace unspool {

// Returns false for any other instruction. A write to 32 bits of a register clears the rest; a
// narrower one leaves a mixture, which counts as data.
bool lift_x86_operands(const Arch& arch, const RegisterMap& map, const cs_insn& insn, Draft& draft);

}  // namespace unspool
