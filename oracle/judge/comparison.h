// Holds one row to the truth of one state.
#pragma once

#include "oracle/judge/replay.h"
#include "runtime/table.h"

namespace unspool::oracle {

// Sets of rules. kCfa stands for the caller's SP, and kPc for the return address.
struct Outcome {
  RegisterSet right{};
  RegisterSet wrong{};
  RegisterSet by_chance{};  // of those that are right, the ones whose value proves little
  RegisterSet untested{};   // they need a register or memory that the state lacks, or have no truth

  Outcome& operator|=(const Outcome& other);
};

constexpr RegisterSet kFrameRules = RegisterSet::of(kCfa) | RegisterSet::of(kPc);

class Comparison {
 public:
  // `function` has the run-time addresses of the code around the state, or is empty.
  Comparison(const Replay& replay, const State& state, Range function);

  // The caller that rows are held to. Null if there is no truth here.
  const Caller* truth() const { return truth_; }

  Outcome of_row(const Row& row, RegisterSet registers) const;

  // What the runtime makes of the same row. `pc` is a run-time address.
  Outcome of_step(const uwt_table& table, const uwt_opcode& opcode, uint64_t pc) const;

  // Where the true value is to be found, as a rule.
  std::string true_rule(Register reg) const;

 private:
  struct Found {
    uint64_t value;
    bool is_exposed;  // it is below the red zone, where a signal would overwrite it
  };

  std::optional<Found> evaluate(const Location& rule, Register reg, uint64_t cfa) const;
  std::optional<uint64_t> address_in(const Location& rule, uint64_t cfa) const;
  bool is_also_in_register(const Location& rule, Register reg, uint64_t value) const;
  const Caller* caller_meant(uint64_t sp, std::optional<uint64_t> pc) const;

  const Replay& replay_;
  const Arch& arch_;
  const State& state_;
  const Caller* truth_ = nullptr;
  size_t acceptable_frames_ = 0;
};

}  // namespace unspool::oracle
