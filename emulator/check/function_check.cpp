// The policy for one function: from which state to start, and how hard to look.
//
// A quick look takes every callee to overwrite all scratch registers, and settles nearly every
// function. A careful one sees which of them each callee leaves alone. A bold one, for a function
// with code left over, also guesses at jump targets whose rows disagree.
//
// A rule that disagrees with a state is wrong only if that state is certain. Otherwise the finding
// is downgraded to unproven, with the doubt as its cause.
#include "emulator/check/function_check.h"

#include "emulator/check/doubts.h"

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

uint64_t wrong_bytes(const Function& function) {
  uint64_t bytes = 0;
  for (const Finding& finding : function.findings) {
    if (finding.is_wrong_rule() && finding.reg == kCfa) bytes += finding.range.size();
  }
  return bytes;
}

// An exidx entry has no bounds for its functions, so only a guess starts one in the middle. Where
// the rows disagree, that is more likely a block which some jump that was not followed leads to.
bool is_denied_by_rows(const Image& image, const Function& function) {
  const Address start = function.root.start.address;
  const Region region = image.region_at(start);
  return region.extent && !region.is_exact() &&
         image.first_instruction(region.extent->range) < start && has_wrong_rule(function.findings);
}

bool ends_well(const Endings& endings) {
  return endings.unbalanced.empty() && endings.switches.empty() && !endings.breaks_abi;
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
  // Go keeps no register, but its rows do speak of the frame pointer.
  const RegisterSet promised = image_.callee_saved_at(root) | RegisterSet::of(kFp);
  const RowCheck::Options options{static_cast<uint8_t>(table),
                                  plan_.tables[table].registers & promised, plan_.calls_only,
                                  is_pc_thunk};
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
  if (!endings.switches.empty()) doubt_switches(fixed_point_, findings);
  if (pops_ == PopChoice::one_of_several) downgrade(findings, Cause::callee_pops);
  if (!endings.unbalanced.empty() || pops_ == PopChoice::none_balances)
    doubt_callees(fixed_point_, findings);
  return findings;
}

void FunctionCheck::look(const State& initial, Function& function) {
  const Address start = function.root.start.address;
  const Effort effort = attempt_.effort;
  std::optional<RowCheck> screen;
  if (effort == Effort::quick && !plan_.tables.empty())
    screen.emplace(make_row_check(start, 0, false, nullptr));
  FixedPoint::Plan attempt = attempt_;
  if (screen) attempt.screen = &*screen;
  fixed_point_.compute(function.root.start, initial, attempt);
  function.work += fixed_point_.graph().nodes().size();
  pops_ = effort == Effort::quick ? PopChoice::certain : choose_callee_pops(fixed_point_);
  function.findings = compare_rows(start, screen.has_value());
  // Without an FDE, returns that do not add up may mean that this is not where a function starts.
  if (!fixed_point_.graph().home().is_exact() && !fixed_point_.adds_up())
    downgrade(function.findings, Cause::unknown_entry_state);
}

void FunctionCheck::look_closer(const State& initial, Function& function) {
  attempt_.effort = Effort::careful;
  look(initial, function);
  try_trusting_callees(initial, function);
  if (!fixed_point_.may_have_missed_code()) return;
  const size_t disagreements = fixed_point_.solver().disagreements().size();
  attempt_.effort = Effort::bold;
  look(initial, function);
  if (fixed_point_.adds_up() && fixed_point_.solver().disagreements().size() <= disagreements)
    return;
  attempt_.effort = Effort::careful;
  look(initial, function);
}

// Code may know more of a callee than we do: that the kernel's entry stub keeps every register,
// say. If the function can only return by way of one scratch register, then its callees leave that
// alone.
void FunctionCheck::try_trusting_callees(const State& initial, Function& function) {
  if (!fixed_point_.is_complete() || ends_well(fixed_point_.endings())) return;
  const RegisterSet candidates = fixed_point_.solver().spoiled();
  for (const Register reg : candidates) {
    attempt_.survives_calls = reg;
    look(initial, function);
    if (fixed_point_.is_complete() && ends_well(fixed_point_.endings())) return;
  }
  attempt_.survives_calls.reset();
  if (!candidates.empty()) look(initial, function);
}

// A jump with a frame to an entry whose rows deny it. If the code there goes on to return from that
// frame, the jump is real, and the fault is the target's.
void FunctionCheck::try_insisting(const State& initial, Function& function) {
  constexpr unsigned kMostRounds = 3;  // a part may lead to another
  const llvm::DenseSet<Address>& barred = fixed_point_.work().guidance.barred_targets;
  const Endings& endings = fixed_point_.endings();
  List<Address>& parts = function.parts;
  const auto look_with_parts = [&] {
    attempt_.insisted = parts;
    look_closer(initial, function);
  };
  if (barred.empty() || !fixed_point_.is_complete()) return;
  const bool broke_abi = endings.breaks_abi || !endings.changed.empty();
  for (unsigned round = 0; round < kMostRounds && !barred.empty() && fixed_point_.is_complete();
       ++round) {
    parts.insert(parts.end(), barred.begin(), barred.end());
    look_with_parts();
  }
  List<Address> confirmed = function.root.parts;
  if (fixed_point_.is_complete()) {
    const Graph& graph = fixed_point_.graph();
    const bool pops_for_caller = endings.pops_for_caller();
    const std::vector<bool> returns =
        blocks_leading_to(graph, pops_for_caller ? endings.unbalanced : endings.balanced);
    for (const Address target : parts | std::views::drop(confirmed.size())) {
      const uint32_t node = graph.node_at(target);
      if (node != kNoIndex && returns[graph.nodes()[node].block]) confirmed.push_back(target);
    }
  }
  if (confirmed.size() < parts.size()) {
    parts = confirmed;
    look_with_parts();
  }
  // Another function's part may have a frame of the same size, but not the same saves.
  if (endings.breaks_abi && !broke_abi && parts.size() > function.root.parts.size()) {
    parts = function.root.parts;
    look_with_parts();
  }
}

// The states are offered with the guesses if every return then adds up, and otherwise without.
void FunctionCheck::finish(Function& function) {
  const Endings& endings = fixed_point_.endings();
  const bool pops_for_caller = fixed_point_.is_complete() && function.root.basis == Basis::entry &&
                               endings.pops_for_caller() && endings.obstacles.empty();
  function.is_sound = pops_ != PopChoice::one_of_several &&
                      (fixed_point_.adds_up_where_known() || pops_for_caller) &&
                      !endings.rises_above_entry;
  if (plan_.use_states && function.is_sound) plan_.use_states(fixed_point_, function, true);
  doubt_guesses(fixed_point_, function.is_sound, function.findings,
                [&] { return compare_rows(function.root.start.address, false); });
  if (plan_.use_states && !function.is_sound) plan_.use_states(fixed_point_, function, false);
}

Function FunctionCheck::analyse_from(const State& initial, const Root& root) {
  Function function{.root = root, .parts = root.parts};
  const bool is_speculation = root.basis == Basis::speculation;
  // A shared prologue has its return address in a link register of its own.
  const auto is_other_link = [&](Register reg) {
    return image_.arch.link_register && reg != image_.arch.link_register &&
           initial[reg].is_return_address();
  };
  attempt_ = {
      .effort = Effort::quick,
      .max_nodes = std::min(root.max_nodes, max_nodes_for(image_.region_at(root.start.address))),
      .is_speculative = is_speculation,
      .insisted = function.parts,
      .passed = root.passed,
      .known = root.known,
      .is_hopeless = root.is_hopeless};
  if (&initial != &entry_state_) {
    for (const Register reg : image_.arch.general()) attempt_.may_move_sp |= is_other_link(reg);
  }
  look(initial, function);
  const Endings& endings = fixed_point_.endings();
  if (is_speculation && (!fixed_point_.is_complete() || endings.leaves_code)) {
    function.is_plausible = function.looks_like_code = false;
    return function;
  }
  const bool may_need_scratch = !ends_well(endings) && !fixed_point_.solver().spoiled().empty();
  if (worst_verdict(function.findings) < Verdict::note || !endings.unbalanced.empty() ||
      may_need_scratch || fixed_point_.may_have_missed_code())
    look_closer(initial, function);
  if (root.basis != Basis::block) try_insisting(initial, function);
  describe(function);
  if (is_speculation) {
    function.looks_like_code = looks_like_code();
    function.is_plausible =
        function.looks_like_code && is_plausible() && !is_denied_by_rows(image_, function);
  }
  if (root.basis == Basis::block) function.is_plausible = looks_like_code();
  if (function.is_plausible) finish(function);
  return function;
}

std::optional<State> FunctionCheck::stated_state(Address address) {
  const RangedRow* stated = rows_.at(address);
  return stated == nullptr ? std::nullopt : State::stated_by(image_.arch, stated->row);
}

// A symbol does not make an entry. If the first row says otherwise, the endings decide.
Function FunctionCheck::analyse_entry(const Root& root) {
  if (root.link != kNoRegister) return analyse_from(State::at_entry(image_.arch, root.link), root);
  Function ordinary = analyse_from(entry_state_, root);
  if (const std::optional<Register> link = fixed_point_.endings().other_link) {
    Root linked = root;
    linked.link = *link;
    Function piece = analyse_from(State::at_entry(image_.arch, *link), linked);
    if (fixed_point_.endings().uses_return_address && fixed_point_.adds_up()) return piece;
  }
  const RangedRow* first = rows_.at(root.start.address);
  if (first == nullptr || first->row.calls_only || image_.arch.is_entry_row(first->row))
    return ordinary;
  const Location skipping_cfa = Location::value(kSp, 2 * image_.arch.entry_cfa.offset);
  if (root.may_skip_caller && !image_.arch.link_register && first->row.cfa == skipping_cfa &&
      ordinary.returns) {
    State called_twice = entry_state_;
    called_twice.set(kSp, Value::cfa(-skipping_cfa.offset));
    Function skipping = analyse_from(called_twice, root);
    skipping.skips_caller = true;
    if (2 * wrong_bytes(skipping) < wrong_bytes(ordinary)) return skipping;
  }
  const std::optional<State> stated = stated_state(root.start.address);
  if (!stated || first->row.outermost() || (ordinary.returns && !ordinary.is_contradicted))
    return ordinary;
  Function other = analyse_from(*stated, root);
  if (!other.returns || !fixed_point_.adds_up() || has_wrong_rule(other.findings)) return ordinary;
  other.summary = {};
  return other;
}

Function FunctionCheck::analyse_from_first_row(const Root& root) {
  const std::optional<State> stated = stated_state(root.start.address);
  if (!stated) {
    // Without a CFA to start from, the code can still show that it is an ordinary function.
    Function ordinary = analyse_from(entry_state_, {root.start, Basis::speculation});
    return ordinary.is_plausible ? ordinary : Function{.root = root};
  }
  Function function = analyse_from(*stated, root);
  const std::vector<uint32_t>& unbalanced = fixed_point_.endings().unbalanced;
  if (unbalanced.empty() || rows_.at(root.start.address)->row.moved().contains(kSp))
    return function;

  // The returns contradict the first row. If they suit an ordinary entry, that row is what is
  // wrong.
  const Node exit = fixed_point_.graph().last_of(unbalanced.front());
  Function ordinary = analyse_from(entry_state_, {root.start, Basis::speculation});
  if (ordinary.is_plausible && ordinary.returns) return ordinary;
  downgrade(function.findings, Cause::unknown_entry_state);
  function.derived = {};
  function.findings.push_back({{exit.address, exit.end()}, Cause::unknown_entry_state, exit.mode});
  return function;
}

// A block may never run, so nothing in it is wrong.
Function FunctionCheck::analyse_block(const Root& root) {
  const std::optional<State> stated = stated_state(root.start.address);
  if (!stated) return {.root = root, .is_plausible = false};
  Function block = analyse_from(*stated, root);
  downgrade(block.findings, Cause::unreached_code);
  // Filler, such as the sled that a tracer may patch, needs no row.
  if (fixed_point_.is_complete() &&
      std::ranges::all_of(fixed_point_.graph().nodes(),
                          [](const Node& node) { return node->is_nop; }))
    return {.root = root, .returns = true, .is_bounded = true, .reached = block.reached};
  return block;
}

// Bounds the caches, and warms them for the code that comes next.
void FunctionCheck::prepare_for(CodeAddress start) {
  decoder_.trim();
  callees().trim();
  rows_.trim(start.address);
  for (const auto& rows : table_rows_) {
    if (rows) rows->trim(start.address);
  }
  const Region region = image_.region_at(start.address);
  if (region.is_exact() && region.range.begin == start.address)
    decoder_.prefetch(image_.program.code_at(start.address), region.range.size(), start.mode);
}

Function FunctionCheck::analyse(const Root& root) {
  prepare_for(root.start);
  switch (root.basis) {
    case Basis::entry: return analyse_entry(root);
    case Basis::first_row: return analyse_from_first_row(root);
    case Basis::block: return analyse_block(root);
    case Basis::speculation: break;
  }
  return analyse_from(entry_state_, root);
}

}  // namespace unspool
