// One function's graph and states, each grown from the other until both are complete.
#pragma once

#include "emulator/check/finding.h"
#include "emulator/flow/jump_tables.h"
#include "emulator/flow/solver.h"

namespace unspool {

// How control leaves a function.
struct Endings {
  unsigned balanced = 0;  // returns and tail calls that keep the ABI
  std::vector<uint32_t>
      unbalanced;           // blocks that return with the wrong stack, or to the wrong place
  bool breaks_abi = false;  // returns with a callee-saved register changed
  bool switches_stacks = false;
  bool leaves_code = false;
  std::vector<CodeAddress> tail_calls;
  std::vector<Finding> obstacles;  // where it could not be followed
};

// Keeps its memory from one function to the next. Not for sharing between threads.
class Function {
 public:
  Function(const Image& image, Decoder& decoder, StatedRows& rows);

  enum class Effort : uint8_t {
    quick,
    careful,  // also sees which scratch registers each callee leaves alone
    bold,     // also guesses at jump targets whose stated rows disagree
  };
  struct Plan {
    Effort effort;
    size_t max_nodes;
    bool is_speculative;
    bool insists;  // on jumps to the start of another entry, though its first row disagrees
    Observer* screen;
  };
  void analyse(CodeAddress root, const State& initial, const Plan& plan);

  // Chooses what unseen callees pop so that the stack balances. Returns whether it is the only way.
  enum class Balance : uint8_t { unchanged, found, ambiguous };
  Balance rebalance_pops();

  // Whether an indirect jump may lead to code that was not reached.
  bool may_have_missed_code() const {
    return is_complete_ && (!unresolved_.empty() || has_guesses()) && graph_.home().is_exact() &&
           has_holes();
  }

  bool has_guesses() const;
  void drop_guesses();

  bool is_complete() const { return is_complete_; }
  const Endings& endings() const { return endings_; }
  const Graph& graph() const { return graph_; }
  Solver& solver() { return solver_; }
  const Machine& machine() const { return machine_; }
  Callees& callees() { return callees_; }

  // The starts of other entries that this function jumps to in a state that their rows deny. Either
  // the rows are wrong, or the jump is to an empty cold part, and cannot happen.
  std::vector<Address> doubted_targets() const {
    return {guidance_.barred_targets.begin(), guidance_.barred_targets.end()};
  }

  // Sorted, and joined across padding.
  std::vector<Range> reached() const;

  // Whether SP may be off by what some callee pops or a call allocates.
  bool doubts_sp() const;

 private:
  bool cut_impossible_returns();
  std::optional<uint32_t> call_to_blame(uint32_t block);
  bool precedes_unused_alignment(const Node& call) const;
  bool bar_doubtful_targets();
  bool follow_exits();
  std::optional<JumpTarget> unbound_target(const Node& jump, Address slot) const;
  bool resolve_jumps();
  bool try_last_resorts();
  bool is_tail_call(const Exit& exit, const State& state);
  bool leaves_with_frame(const Exit& exit);
  void collect_endings();
  void add_indirect_ending(uint32_t block);
  bool has_holes() const;
  void solve();

  const Image& image_;
  StatedRows& rows_;
  Callees callees_;
  Machine machine_;
  Graph graph_;
  Solver solver_;
  JumpTables tables_;

  State initial_;
  Solver::Options options_;
  Graph::Guidance guidance_;
  std::vector<uint32_t> unresolved_;  // blocks that end with a jump to nowhere known
  Endings endings_;
  bool is_complete_ = false;
};

// Sorts, and joins ranges that overlap or have only padding between them.
void join_ranges(const Image& image, std::vector<Range>& ranges);

}  // namespace unspool
