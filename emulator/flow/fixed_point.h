// One function's graph and states, each grown from the other until both are complete.
#pragma once

#include "emulator/flow/endings.h"
#include "emulator/flow/indirect_jumps.h"

namespace unspool {

// Keeps its memory from one function to the next. Not for sharing between threads.
class FixedPoint {
 public:
  // Values are named after nodes, and each node has two names.
  static constexpr size_t kMaxNodes = 2'000'000;
  static_assert(2 * kMaxNodes < size_t{1} << Value::kIdBits);

  FixedPoint(const Image& image, Decoder& decoder, StatedRows& rows);

  enum class Effort : uint8_t {
    quick,
    careful,  // also sees which scratch registers each callee leaves alone
    bold,     // also guesses at jump targets whose stated rows disagree
  };
  struct Plan {
    Effort effort;
    size_t max_nodes;
    bool is_speculative = false;
    // The starts of other entries to follow, though their first rows deny the state.
    std::span<const Address> insisted{};
    bool may_move_sp = false;  // these four are as in Graph::Guidance
    std::span<const PassedAddress> passed{};
    std::span<const Range> known{};
    FunctionRef<bool(Address)> is_hopeless{};
    std::optional<Register> survives_calls{};  // and these as in Solver::Options
    Observer* screen = nullptr;
  };
  void compute(CodeAddress root, const State& initial, const Plan& plan);

  // For a caller that has changed what the nodes assume.
  void solve_again();

  // A path through a guess never makes anything wrong. So whoever finds a fault calls this, and if
  // it returns true, looks again: the states are then those of the certain paths alone.
  bool withdraw_guesses();
  bool has_guesses() const { return std::ranges::any_of(graph().edges(), &Edge::is_guess); }

  // False if a limit was passed. Nothing else then has any meaning.
  bool is_complete() const { return is_complete_; }
  const Endings& endings() const { return endings_; }
  Workspace& work() { return work_; }
  const Graph& graph() const { return work_.graph; }
  Solver& solver() { return work_.solver; }

  // Whether it is complete, and no ending contradicts the way that it was entered.
  bool adds_up() const;

  // The same, but that some return may follow a loop that moves SP and counts its turns. Another
  // has to add up, and nothing on the way may be in doubt.
  bool adds_up_where_known() const;

  // Whether an indirect jump may lead to code that was not reached.
  bool may_have_missed_code() const;

  // Whether SP may be off by what some callee pops or a call allocates.
  bool doubts_sp() const;

 private:
  void start_over(CodeAddress root, const Plan& plan);
  void solve();

  Workspace work_;
  IndirectJumps jumps_;
  State initial_;
  Solver::Options options_;
  Endings endings_;
  bool is_complete_ = false;
};

}  // namespace unspool
