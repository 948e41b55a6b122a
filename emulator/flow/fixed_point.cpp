// The states depend on the graph, and the graph on the states: where a jump goes is a value. So
// the two take turns. A round builds the graph as far as it is known, solves it, and reads new
// edges from the states.
//
// A round may instead show that an edge cannot happen. That goes into the guidance, and the graph
// is built afresh, so that nothing which the false edge led to remains. The guidance only grows,
// and between two such restarts so does the graph, but a jump's targets can also shrink; so the
// rounds are counted, and a function that passes the limit is left unproven.
#include "emulator/flow/fixed_point.h"

#include "emulator/flow/bad_guesses.h"
#include "emulator/flow/exits.h"
#include "emulator/flow/no_return.h"

namespace unspool {
namespace {

// Each round solves the whole graph again, so a small function may have more of them.
size_t max_rounds(size_t nodes) {
  constexpr size_t kMinRounds = 24;
  constexpr size_t kExtraWork = 2'000'000;  // in nodes, as is the next
  constexpr size_t kCostOfARound = 1000;
  return kMinRounds + kExtraWork / (nodes + kCostOfARound);
}

}  // namespace

FixedPoint::FixedPoint(const Image& image, Decoder& decoder, StatedRows& rows)
    : work_(image, decoder, rows), jumps_(work_, decoder) {}

void FixedPoint::start_over(CodeAddress root, const Plan& plan) {
  work_.transfer.forget();
  jumps_.reset(plan.effort == Effort::bold);
  work_.graph.reset(root, &work_.guidance);
}

void FixedPoint::solve() {
  work_.transfer.forget_uses();
  is_complete_ = work_.solver.solve(initial_, options_);
}

void FixedPoint::compute(CodeAddress root, const State& initial, const Plan& plan) {
  initial_ = initial;
  options_ = {.looks_into_callees = plan.effort != Effort::quick,
              .survives_calls = plan.survives_calls,
              .screen = plan.screen};
  Graph::Guidance& guidance = work_.guidance;
  guidance.cut_calls.clear();
  guidance.barred_targets.clear();
  guidance.refuted_jumps.clear();
  guidance.data_starts.clear();
  guidance.is_quick = plan.effort == Effort::quick;
  guidance.stops_at_early_jumps = !plan.is_speculative && plan.passed.empty();
  guidance.may_move_sp = plan.may_move_sp;
  guidance.passed = plan.passed;
  guidance.known = plan.known;
  guidance.is_hopeless = plan.is_hopeless;
  start_over(root, plan);

  for (size_t round = 0;; ++round) {
    if (round >= max_rounds(graph().nodes().size()) || !work_.graph.build(plan.max_nodes)) {
      is_complete_ = false;
      work_.image.charge(graph().nodes().size());
      break;
    }
    solve();
    if (!is_complete_) break;
    const bool found_targets = jumps_.resolve();
    if (cut_impossible_returns(work_) || bar_doubtful_targets(work_, plan.insisted)) {
      start_over(root, plan);
      continue;
    }
    const bool found_parts = follow_exits(work_);
    if (found_targets || found_parts || jumps_.guess()) continue;
    endings_ = find_endings(work_);
    if (graph().home().is_exact() || !has_guesses() || !refute_guesses(work_, endings_)) break;
    start_over(root, plan);
  }
  options_.screen = nullptr;
  if (!is_complete_) endings_ = {};
}

void FixedPoint::solve_again() {
  solve();
  endings_ = is_complete_ ? find_endings(work_) : Endings();
}

bool FixedPoint::withdraw_guesses() {
  if (!is_complete_ || !has_guesses()) return false;
  options_.takes_guesses = false;
  solve();
  return true;
}

bool FixedPoint::adds_up() const {
  return is_complete_ && endings_.unbalanced.empty() && !endings_.leaves_code &&
         std::ranges::count(endings_.obstacles, Cause::undecodable, &Finding::cause) == 0;
}

bool FixedPoint::adds_up_where_known() const {
  if (adds_up()) return true;
  const auto is_undecided = [&](uint32_t block) {
    return work_.solver.state_after(block)[kSp].is(Value::Kind::merged);
  };
  const auto may_not_return = [](const Node& node) {
    return node.calls_out() && !node.callee->pops;
  };
  return is_complete_ && !graph().home().is_exact() && !endings_.balanced.empty() &&
         !endings_.leaves_code && endings_.obstacles.empty() && !has_guesses() &&
         std::ranges::all_of(endings_.unbalanced, is_undecided) &&
         std::ranges::none_of(graph().nodes(), may_not_return);
}

bool FixedPoint::may_have_missed_code() const {
  return is_complete_ && (jumps_.has_unresolved() || has_guesses()) && graph().home().is_exact() &&
         work_.has_holes();
}

bool FixedPoint::doubts_sp() const {
  if (std::ranges::any_of(graph().edges(), &Edge::is_ignored)) return true;
  return std::ranges::any_of(graph().nodes(), [&](const Node& node) {
    return node->flow == Flow::call && !node.callee->pops &&
           (work_.image.arch.callee_may_pop != 0 || graph().room_made_after(node) != 0);
  });
}

}  // namespace unspool
