// On i386 a function that returns a struct pops the pointer to it, conventions with guaranteed tail
// calls pop every argument on any machine, and a call does not show what its callee does. The
// choices are tested against the one thing that must hold: balance. The search is greedy, and each
// step lowers the score, so it ends; it may miss a choice that needs two changes at once.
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
      if (!is_unseen_call(node) || !work_.solver.reached(node.block)) continue;
      if (const uint8_t pops = likeliest_pops(node); pops != 0)
        calls_.push_back({&node, node.assumed_pops, pops});
    }
  }

  // For a function that balances as it is, though its rows suggest that some callees pop. That
  // is so where no return follows those. Returns whether it can be told which is right.
  bool weigh_suggestions() {
    std::vector<Call> suggested = calls_;
    std::erase_if(suggested, [&](const Call& call) {
      return call.suggested_by_rows != 0 || (work_.graph.pops_put_back(*call.node) == 0 &&
                                             work_.graph.pops_stated_late(*call.node) == 0);
    });
    const auto all_return = [&] {
      const std::vector<bool> returns =
          blocks_leading_to(work_.graph, fixed_point_.endings().balanced);
      return std::ranges::all_of(suggested, [&](Call call) { return returns[call.node->block]; });
    };
    if (suggested.empty() || all_return()) return true;
    std::ranges::for_each(suggested, flip);
    if (measure().imbalances == 0 && all_return()) return true;
    std::ranges::for_each(suggested, flip);
    measure();
    return false;
  }

  PopChoice run() {
    if (calls_.empty()) return PopChoice::certain;
    best_ = measure();
    if (best_.imbalances > 0) try_calls_that_make_room();
    while (best_.imbalances > 0 && make_best_change()) {
    }
    const bool balances = best_.imbalances == 0;
    if (!balances) {
      for (const Call& call : calls_) call.node->assumed_pops = call.suggested_by_rows;
    }
    measure();
    if (balances ? is_tied_ : !has_time()) return PopChoice::one_of_several;
    return balances ? PopChoice::certain : PopChoice::none_balances;
  }

 private:
  struct Call {
    Node* node;
    uint8_t suggested_by_rows;
    uint8_t pops;  // if it pops at all
  };

  uint8_t likeliest_pops(const Node& call) const {
    if (call.assumed_pops != 0) return call.assumed_pops;
    if (const uint8_t late = work_.graph.pops_stated_late(call); late != 0) return late;
    const uint8_t usual = work_.image.arch.callee_may_pop;
    return usual != 0 ? usual : work_.graph.room_made_after(call);
  }

  bool has_time() const {
    constexpr size_t kMaxNodesToSolve = 4'000'000;
    return nodes_solved_ < kMaxNodesToSolve;
  }

  static void flip(const Call& call) { call.node->assumed_pops ^= call.pops; }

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
    std::vector<Call> flipped;
    for (const Call& call : calls_) {
      if (call.node->assumed_pops == 0 && work_.graph.room_made_after(*call.node) == call.pops)
        flipped.push_back(call);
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

PopChoice choose_callee_pops(FixedPoint& fixed_point) {
  if (!fixed_point.is_complete()) return PopChoice::certain;
  const bool balances =
      fixed_point.endings().unbalanced.empty() && fixed_point.solver().disagreements().empty();
  PopSearch search(fixed_point);
  if (!balances) return search.run();
  return search.weigh_suggestions() ? PopChoice::certain : PopChoice::one_of_several;
}

}  // namespace unspool
