// On i386 a function that returns a struct pops the pointer to it, and a call does not show whether
// its callee is one. The choices are tested against the one thing that must hold: balance.
#include "emulator/flow/function.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// Lower is better.
struct Score {
  size_t imbalances = 0;
  size_t misaligned_calls = 0;
  auto operator<=>(const Score&) const = default;
};

bool is_unseen_call(const Node& node) {
  return node->flow == Flow::call && node.after_call != Node::AfterCall::is_local &&
         !node.callee->pops && !node.callee->never_returns &&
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

}  // namespace

Function::Balance Function::rebalance_pops() {
  constexpr size_t kMaxWork = 4'000'000;  // instructions to solve
  const unsigned pops = image_.arch.callee_may_pop;
  if (pops == 0 || !is_complete_) return Balance::unchanged;
  std::vector<Node*> calls;
  std::vector<uint8_t> suggested;
  for (Node& node : graph_.nodes()) {
    if (is_unseen_call(node) && solver_.reached(node.block)) calls.push_back(&node);
  }
  suggested.reserve(calls.size());
  for (const Node* call : calls) suggested.push_back(call->assumed_pops);

  size_t work = 0;
  const auto measure = [&] {
    work += graph_.nodes().size();
    solve();
    collect_endings();
    Score score{endings_.unbalanced.size() + solver_.disagreements().size()};
    for (const Edge& edge : graph_.edges()) {
      const bool known =
          solver_.reached(edge.from) && solver_.state_after(edge.from)[kSp].is(Kind::stack);
      score.imbalances += edge.is_ignored && known && graph_.final_call(edge.from) != nullptr &&
                          graph_.final_call(edge.from)->callee->pops;
    }
    AlignmentCheck check(image_.arch);
    if (is_complete_) solver_.replay(check);
    score.misaligned_calls = check.misaligned;
    return score;
  };
  if (calls.empty() || (endings_.unbalanced.empty() && solver_.disagreements().empty()))
    return Balance::unchanged;

  // One change at a time, always the best. Progress may show in alignment before it does in
  // balance.
  Score best = measure();
  bool is_tied = false;
  while (best.imbalances > 0 && work < kMaxWork) {
    Node* chosen = nullptr;
    bool ties = false;
    for (Node* call : calls | std::views::take_while([&](Node*) { return work < kMaxWork; })) {
      call->assumed_pops ^= pops;
      const Score score = measure();
      call->assumed_pops ^= pops;
      ties = score == best ? chosen != nullptr : ties && score > best;
      if (score < best) std::tie(best, chosen) = std::pair(score, call);
    }
    if (chosen == nullptr) break;
    chosen->assumed_pops ^= pops;
    is_tied |= ties;
  }
  if (best.imbalances > 0) {
    for (size_t i = 0; i < calls.size(); ++i) calls[i]->assumed_pops = suggested[i];
  }
  measure();
  if (best.imbalances > 0) return work < kMaxWork ? Balance::unchanged : Balance::ambiguous;
  return is_tied ? Balance::ambiguous : Balance::found;
}

}  // namespace unspool
