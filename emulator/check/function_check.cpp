// The policy for one function: how hard to look, and when a mismatch may be called wrong.
//
// A quick look settles nearly every function, and the others get closer ones. A rule that disagrees
// with a state is wrong only if that state is certain. If it rests on a guessed edge, on a choice
// of what callees pop, or on an entry that the returns contradict, the finding is downgraded to
// unproven, with that doubt as its cause.
#include "emulator/check/function_check.h"

#include "emulator/flow/callee_pops.h"

namespace unspool {
namespace {

using Basis = Root::Basis;
using Effort = FixedPoint::Effort;

// A function may go on into other code, but not so far that many small ones could each drag in a
// huge one.
size_t max_nodes_for(const Region& home) {
  constexpr uint64_t kSpareNodes = 100'000;
  constexpr uint64_t kNodesPerByte = 64;
  return std::min<uint64_t>(FixedPoint::kMaxNodes, kSpareNodes + kNodesPerByte * home.range.size());
}

void downgrade(std::vector<Finding>& findings, Cause cause) {
  for (Finding& finding : findings) {
    if (finding.is_wrong_rule()) finding.cause = cause;
  }
}

}  // namespace

MakeAnalyser checking(const Image& image, const CheckPlan& plan) {
  return [&] { return std::make_unique<FunctionCheck>(image, plan); };
}

FunctionCheck::FunctionCheck(const Image& image, const CheckPlan& plan)
    : FunctionAnalyser(image), plan_(plan), entry_state_(State::at_entry(image.arch)) {
  for (const TableUnderTest& table : plan.tables) {
    table_rows_.push_back(
        table.extents == &image.extents ? nullptr : std::make_unique<StatedRows>(*table.extents));
  }
}

RowCheck FunctionCheck::make_row_check(Address root, size_t table, bool is_pc_thunk,
                                       std::vector<Finding>* findings) {
  const RowCheck::Options options{static_cast<uint8_t>(table),
                                  plan_.tables[table].registers & image_.callee_saved_at(root),
                                  plan_.calls_only, is_pc_thunk};
  StatedRows& rows = table_rows_[table] ? *table_rows_[table] : rows_;
  return {fixed_point_.work(), rows, options, findings};
}

std::vector<Finding> FunctionCheck::compare_rows(Address root, bool was_screened) {
  const Graph& graph = fixed_point_.graph();
  const Endings& endings = fixed_point_.endings();
  if (!fixed_point_.is_complete()) return {{graph.home().range, Cause::too_complex}};
  std::vector<Finding> findings = endings.obstacles;
  const bool is_pc_thunk =
      graph.block_count() == 1 && endings.breaks_abi && callees().at({root}).is_inlined;
  for (size_t table = 0; table < plan_.tables.size(); ++table) {
    RowCheck check = make_row_check(root, table, is_pc_thunk, &findings);
    fixed_point_.solver().replay(check, was_screened && table == 0);
  }
  // Until it switches, such a function loads another context's registers on purpose.
  if (endings.switches_stacks) downgrade(findings, Cause::stack_switch);
  if (!knows_pops_) downgrade(findings, Cause::callee_pops);
  return findings;
}

void FunctionCheck::look(Effort effort, const State& initial, Function& function) {
  const Root& root = function.root;
  const Address start = root.start.address;
  std::optional<RowCheck> screen;
  if (effort == Effort::quick && !plan_.tables.empty())
    screen.emplace(make_row_check(start, 0, false, nullptr));
  fixed_point_.compute(
      root.start, initial,
      {.effort = effort,
       .max_nodes = std::min(root.max_nodes, max_nodes_for(image_.region_at(start))),
       .is_speculative = root.basis == Basis::speculation,
       .insists = root.insists,
       .screen = screen ? &*screen : nullptr});
  function.work += fixed_point_.graph().nodes().size();
  knows_pops_ = effort == Effort::quick || choose_callee_pops(fixed_point_);
  function.findings = compare_rows(start, screen.has_value());
  // Without an FDE, returns that do not add up may mean that this is not where a function starts.
  if (!fixed_point_.graph().home().is_exact() && !fixed_point_.adds_up())
    downgrade(function.findings, Cause::unknown_entry_state);
}

void FunctionCheck::look_closer(const State& initial, Function& function) {
  look(Effort::careful, initial, function);
  if (!fixed_point_.may_have_missed_code()) return;
  const size_t disagreements = fixed_point_.solver().disagreements().size();
  look(Effort::bold, initial, function);
  const bool was_too_bold =
      !fixed_point_.adds_up() || fixed_point_.solver().disagreements().size() > disagreements;
  if (was_too_bold) look(Effort::careful, initial, function);
}

// A path through a guess never makes a row wrong, but if every return adds up, it can repair one.
void FunctionCheck::settle_guesses(Function& function) {
  std::vector<Finding>& findings = function.findings;
  const bool is_sound = knows_pops_ && fixed_point_.adds_up();
  if (plan_.use_states && is_sound) plan_.use_states(fixed_point_, function, true);
  if (has_wrong_rule(findings) && fixed_point_.withdraw_guesses()) {
    std::vector<Finding> certain = compare_rows(function.root.start.address, false);
    if (has_wrong_rule(certain)) {
      findings = std::move(certain);
    } else {
      downgrade(findings, Cause::guessed_path);
    }
  }
  if (plan_.use_states && !is_sound) plan_.use_states(fixed_point_, function, false);
}

Function FunctionCheck::analyse_from(const State& initial, Root root) {
  Function function{.root = root};
  const bool is_speculation = root.basis == Basis::speculation;
  look(Effort::quick, initial, function);
  if (is_speculation && (!fixed_point_.is_complete() || fixed_point_.endings().leaves_code)) {
    function.is_plausible = false;
    return function;
  }
  if (worst_verdict(function.findings) < Verdict::note ||
      !fixed_point_.endings().unbalanced.empty() || fixed_point_.may_have_missed_code())
    look_closer(initial, function);
  describe(function);
  if (is_speculation) function.is_plausible = is_plausible();
  if (function.is_plausible) settle_guesses(function);
  return function;
}

Function FunctionCheck::analyse_from_first_row(Root root) {
  const RangedRow* first = rows_.at(root.start.address);
  const std::optional<State> stated =
      first == nullptr ? std::nullopt : State::stated_by(image_.arch, first->row);
  if (!stated) {
    // Without a CFA to start from, the code can still show that it is an ordinary function.
    Function ordinary = analyse_from(entry_state_, {root.start, Basis::speculation, root.insists});
    return ordinary.is_plausible ? ordinary : Function{.root = root};
  }
  Function function = analyse_from(*stated, root);
  const std::vector<uint32_t>& unbalanced = fixed_point_.endings().unbalanced;
  if (unbalanced.empty() || first->row.moved().contains(kSp)) return function;

  // The returns contradict the first row. If they suit an ordinary entry, that row is what is
  // wrong.
  const Node exit = fixed_point_.graph().last_of(unbalanced.front());
  Function ordinary = analyse_from(entry_state_, {root.start, Basis::speculation});
  if (ordinary.is_plausible && ordinary.returns) return ordinary;
  downgrade(function.findings, Cause::unknown_entry_state);
  function.derived.clear();
  function.findings.push_back({{exit.address, exit.end()}, Cause::unknown_entry_state, exit.mode});
  return function;
}

// Bounds the caches, and warms them for the code that comes next.
void FunctionCheck::prepare_for(CodeAddress start) {
  decoder_.trim();
  rows_.trim(start.address);
  for (const auto& rows : table_rows_) {
    if (rows) rows->trim(start.address);
  }
  const Region region = image_.region_at(start.address);
  if (region.is_exact() && region.range.begin == start.address)
    decoder_.prefetch(image_.program.code_at(start.address), region.range.size(), start.mode);
}

Function FunctionCheck::analyse(Root root) {
  prepare_for(root.start);
  if (root.basis == Basis::first_row) return analyse_from_first_row(root);
  return analyse_from(entry_state_, root);
}

}  // namespace unspool
