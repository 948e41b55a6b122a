// On i386 a function that returns a struct pops the pointer to it, some conventions pop every
// argument, and a call does not show what its callee does. The choices are tested against the one
// thing that must hold: balance. The search is greedy, and each step lowers the score, so it ends;
// it may miss a choice that needs two changes at once.
#include "emulator/flow/callee_pops.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// Lower is better. Progress may show in alignment before it does in balance.
struct Score {
  size_t imbalances = 0;
  size_t misaligned_calls = 0;
  auto operator<=>(const Score&) const = default;
};

bool is_unseen_call(const Node& node) {
  return node.calls_out() && !node.callee->pops && !node.callee->never_returns &&
         node.after_call != Node::AfterCall::cut;
}

// Callers keep the stack aligned at calls to other modules, which tells where a pop went missing.
class AlignmentCheck final : public Observer {
 public:
  explicit AlignmentCheck(const Arch& arch) : alignment_(arch.stack_alignment) {}
  void before(const Node& /*node*/, State& /*state*/) override {}
  void during_call(const Node& node, State& state) override {
    if (!node.callee->pops &&
        (!state[kSp].is(Kind::stack) || state[kSp].offset() % alignment_ != 0))
      ++misaligned;
  }

  size_t misaligned = 0;

 private:
  int64_t alignment_;
};

class PopSearch {
 public:
  explicit PopSearch(FixedPoint& fixed_point)
      : fixed_point_(fixed_point), work_(fixed_point.work()) {
    for (Node& node : work_.graph.nodes()) {
      if (is_unseen_call(node) && work_.solver.reached(node.block))
        calls_.push_back({&node, node.assumed_pops});
    }
  }

  bool run() {
    if (calls_.empty()) return true;
    best_ = measure();
    if (best_.imbalances > 0) try_calls_that_make_room();
    while (best_.imbalances > 0 && make_best_change()) {
    }
    const bool balances = best_.imbalances == 0;
    if (!balances) {
      for (const Call& call : calls_) call.node->assumed_pops = call.suggested_by_rows;
    }
    measure();
    return balances ? !is_tied_ : has_time();
  }

 private:
  struct Call {
    Node* node;
    uint8_t suggested_by_rows;
  };

  bool has_time() const {
    constexpr size_t kMaxNodesToSolve = 4'000'000;
    return nodes_solved_ < kMaxNodesToSolve;
  }

  void flip(const Call& call) const {
    call.node->assumed_pops ^=
        call.suggested_by_rows != 0 ? call.suggested_by_rows : work_.image.arch.callee_may_pop;
  }

  Score measure() {
    const Graph& graph = work_.graph;
    Solver& solver = work_.solver;
    nodes_solved_ += graph.nodes().size();
    fixed_point_.solve_again();
    Score score{fixed_point_.endings().unbalanced.size() + solver.disagreements().size()};
    // A callee that was seen to return does, so its edge may not give way.
    for (const Edge& edge : graph.edges()) {
      if (!edge.is_ignored || !solver.reached(edge.from)) continue;
      const Node* call = graph.final_call(edge.from);
      if (call != nullptr && call->callee->pops &&
          solver.state_after(edge.from)[kSp].is(Kind::stack))
        ++score.imbalances;
    }
    AlignmentCheck check(work_.image.arch);
    if (fixed_point_.is_complete()) solver.replay(check);
    score.misaligned_calls = check.misaligned;
    return score;
  }

  // A caller that keeps a fixed frame puts the word back at once. If several such paths meet, no
  // one change helps, so they are tried together.
  void try_calls_that_make_room() {
    const int64_t popped = work_.image.arch.callee_may_pop;
    std::vector<Call> flipped;
    for (const Call& call : calls_) {
      const uint32_t next = work_.graph.node_at(call.node->end());
      if (next == kNoIndex || call.node->assumed_pops != 0) continue;
      if (lowering_of_sp(work_.graph.nodes()[next]) == popped) flipped.push_back(call);
    }
    if (flipped.empty()) return;
    for (const Call& call : flipped) flip(call);
    if (const Score score = measure(); score < best_) {
      best_ = score;
      return;
    }
    for (const Call& call : flipped) flip(call);
  }

  // Returns false if no change helps.
  bool make_best_change() {
    const Call* chosen = nullptr;
    bool has_equal = false;
    for (const Call& call : calls_) {
      if (!has_time()) break;
      flip(call);
      const Score score = measure();
      flip(call);
      if (score < best_) {
        best_ = score;
        chosen = &call;
        has_equal = false;
      } else if (score == best_) {
        has_equal = true;
      }
    }
    if (chosen == nullptr) return false;
    flip(*chosen);
    is_tied_ |= has_equal;
    return true;
  }

  FixedPoint& fixed_point_;
  Workspace& work_;
  std::vector<Call> calls_;
  Score best_;
  bool is_tied_ = false;
  size_t nodes_solved_ = 0;
};

}  // namespace

bool choose_callee_pops(FixedPoint& fixed_point) {
  if (fixed_point.work().image.arch.callee_may_pop == 0 || !fixed_point.is_complete()) return true;
  const bool balances =
      fixed_point.endings().unbalanced.empty() && fixed_point.solver().disagreements().empty();
  return balances || PopSearch(fixed_point).run();
}

}  // namespace unspool
