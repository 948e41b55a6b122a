// The functions of an object that need directives, with the frame at each of their instructions.
#pragma once

#include "emulator/check/check.h"
#include "emulator/domain/rules.h"
#include "fix/plan/trace.h"

namespace unspool {

struct Frame {
  State state;
  bool trusts_sp;  // see derive_row()
  DerivedRow row;
  RegisterSet need_not_keep{};  // as the function's callers expect
};

struct FramedInstruction {
  Range range;
  bool runs_on;              // into the next, at least sometimes
  bool adds_constant_to_sp;  // and does nothing else to it

  // Its row has to hold for each: before it, during its call, and for each function that has it.
  llvm::SmallVector<const Frame*, 2> frames;
};

// What one FDE describes, or is to describe.
struct Procedure {
  Range range;
  bool is_new;
  std::span<const FramedInstruction> instructions;  // those that are reached
  const Symbol* symbol;                             // may be null

  // Whether an adjustment of the CFA may repeat the expression in its instruction.
  bool copies_operands = true;
};

struct Frames {
  std::deque<std::deque<Frame>> frames;         // of each function
  std::vector<FramedInstruction> instructions;  // by address
  std::vector<Procedure> procedures;            // the same
};

// `report` is the check of `object`. Labels that only the trace shows to start code become symbols
// of functions in it.
// New procedures leave out the code that starts at each of `holes`.
Frames find_frames(Binary& object, const Report& report, const Trace& trace,
                   const std::set<Address>& holes);

// The exported labels that have no type, and that neither an entry nor a sized symbol covers.
std::vector<Symbol> undescribed_labels(const Program& object);

// Whether the source has an instruction within `range`, as opposed to only data.
bool has_instructions(const Trace& trace, Range range);

}  // namespace unspool
