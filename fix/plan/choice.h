// Which of the rules that hold at an instruction a careful author would write.
#pragma once

#include "fix/plan/frames.h"

namespace unspool {

// How a rule does at one instruction, best first.
enum class Fit : uint8_t {
  right,
  exposed,  // right until a signal handler overwrites the slot
  unknown,
  wrong,
};

// Instructions are named by their index in the procedure. The column of the return address is kPc.
class RuleChooser {
 public:
  // `states_cfa` says for each instruction whether a directive of the source sets the CFA before
  // it. With `prefers_sp`, the CFA leaves the stack pointer only where it must.
  RuleChooser(const Arch& arch, const Procedure& procedure, const std::vector<bool>& states_cfa,
              bool prefers_sp);

  Fit fit(size_t index, Register column, const Location& rule, bool signed_ra) const;

  // A rule that is right at the instruction and lasts, in place of `current`; or undefined.
  Location choose(size_t index, Register column, const Location& current, bool signed_ra);

  // A register that the CFA should move to now, though the stack pointer would still do: a frame
  // pointer that has been set up, or one that is about to be needed.
  std::optional<Location> anchor(size_t index, bool is_needed_now);

  // The slot where the register has been saved, if it is the only place for it somewhere.
  std::optional<Location> home(size_t index, Register column) const;

 private:
  const Frame& frame(size_t index) const { return *instructions_[index].frames[0]; }
  std::vector<Location> candidates(size_t index, Register column, bool signed_ra) const;
  size_t end_of_run(size_t index, Register column, const Location& rule, bool signed_ra);
  bool is_frame_pointer(size_t index, size_t end, Register reg) const;

  const Arch& arch_;
  std::span<const FramedInstruction> instructions_;
  bool prefers_sp_;

  // How many of the instructions before each index have no usable SP, or have a CFA directive.
  std::vector<uint32_t> without_sp_{0};
  std::vector<uint32_t> stating_cfa_{0};
  std::vector<std::pair<Register, Location>> homes_;

  struct Run {
    Location rule;
    size_t begin = 0;
    size_t end = 0;
  };
  std::array<Run, kMaxRegisters> cfa_runs_{};  // the latest for each base
};

}  // namespace unspool
