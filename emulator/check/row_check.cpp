// Comparing rows with states: the question that the whole emulator exists to answer.
//
// Before each instruction, and again while each callee runs, the row in force is evaluated on the
// state. It has to yield the CFA, the return address, and each callee-saved register's value on
// entry. Any other exact value, or unrelated data, makes it wrong; a lost value makes it unproven.
// If the CFA is wrong the other rules are not looked at, since they rest on it.
#include "emulator/check/row_check.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// One of 64 bits, chosen by how the rule is off. A fault that is added to a stretch that was wrong
// already will most likely set a new one.
uint64_t error_bit(const State& state, const Row& row, Register reg) {
  const Value got = evaluate(state, row.rule_for(reg), reg);
  const bool is_definite = got.is(Kind::stack) || got.is(Kind::entry);
  const uint64_t error = is_definite ? got.sort_key() : 0;
  const Location& rule = row.rule_for(reg);
  return uint64_t{1} << ((error + (reg == kCfa ? 0 : rule.offset)) * 0x9e3779b97f4a7c15 >> 58);
}

// Where a listing of the fault should start: a few instructions earlier, if they run on into it.
Address start_of_context(const Graph& graph, const Node& node) {
  constexpr ptrdiff_t kInstructionsBefore = 2;
  const Node* first = &node;
  while (&node - first < kInstructionsBefore && first > graph.nodes().data() &&
         first[-1].end() == first->address)
    --first;
  return first->address;
}

// A call that seems to pop a word may instead never return, and then the padding after it never
// runs.
bool pads_doubtful_call(const Graph& graph, const Node& nop) {
  const Node* before = &nop;
  while (before > graph.nodes().data() && (*before)->is_nop && before[-1].end() == before->address)
    --before;
  return before->calls_out() && before->assumed_pops != 0;
}

// What the rule for `reg` has to yield.
Value wanted_by(const Row& row, Register reg) {
  if (reg == kCfa) return Value::cfa();
  return reg == kPc ? Value::return_address(row.signed_ra, row.key) : Value::entry(reg);
}

// The directive that tells an unwinder which PC a signature was made with has to stand before the
// signing instruction, so at that instruction the row is already that of the next.
bool may_anticipate_signing(const Node& node, const Row& row) {
  return row.signs_with_pc && std::ranges::any_of(node->effects, [](const Effect& effect) {
           return effect.op == Effect::Op::sign_pointer || effect.op == Effect::Op::strip_pointer;
         });
}

bool is_missing(const Location& rule) {
  return rule == Location::opaque(Unsupported::no_cfa_rule) ||
         rule == Location::opaque(Unsupported::no_return_address_rule);
}

}  // namespace

RowCheck::RowCheck(const Workspace& work, StatedRows& rows, Options options,
                   std::vector<Finding>* findings)
    : image_(work.image), work_(work), rows_(rows), options_(options), findings_(findings) {}

void RowCheck::before(const Node& node, State& state) {
  const RangedRow* stated = rows_.at(node.address);
  if (stated == nullptr || options_.calls_only || stated->row.calls_only ||
      node->flow == Flow::undecodable)
    return;
  if (node->is_nop && pads_doubtful_call(work_.graph, node)) return;
  if (stated != last_right_ || !(state.changed & relied_on_).empty())
    check_row(node, state, *stated, false);
}

// An unwinder looks up the return address less one.
void RowCheck::during_call(const Node& node, State& state) {
  const RangedRow* stated = rows_.at(node.end() - 1);
  if (stated == nullptr || (stated == last_right_ && (state.changed & relied_on_).empty())) return;
  check_row(node, state, *stated, true);
}

void RowCheck::check_row(const Node& node, State& state, const RangedRow& stated,
                         bool during_call) {
  const Row& row = stated.row;
  last_right_ = &stated;
  state.changed = {};
  relied_on_ = RegisterSet::of(kSp) | RegisterSet::of(kCfa) | (options_.registers - row.moved());
  // A row with a rule for SP describes another context on purpose, and so does a signal frame's.
  if (row.outermost() || row.moved().contains(kSp) ||
      (row.signal_frame && row.cfa.kind == Location::Kind::memory))
    return;

  // The usual rules are settled here, and only the others are evaluated in full.
  if (row.cfa != Location::value(kSp, row.cfa.offset) ||
      state[kSp] != Value::cfa(-int64_t{row.cfa.offset})) {
    check_rule(node, state, row, kCfa, during_call);
    if (evaluate(state, row.cfa) != Value::cfa()) return;
  }
  const int64_t lowest_safe =
      state[kSp].shares_base(Value::cfa()) ? state[kSp].offset() - image_.arch.red_zone : INT64_MIN;
  check_rule(node, state, row, kPc, during_call);
  for (const Register reg : options_.registers) {
    const Location& rule = row[reg];
    const bool is_intact = !row.moved().contains(reg) && state[reg] == Value::entry(reg);
    const bool is_in_frame = rule == Location::memory(kCfa, rule.offset) &&
                             rule.offset >= lowest_safe &&
                             state.load(Value::cfa(rule.offset)) == Value::entry(reg);
    if (!is_intact && !is_in_frame) check_rule(node, state, row, reg, during_call);
  }
}

void RowCheck::check_rule(const Node& node, const State& state, const Row& row, Register reg,
                          bool during_call) {
  const Location& rule = row.rule_for(reg);
  if (rule.kind == Location::Kind::undefined) return;
  if (rule.is_computed()) relied_on_.insert(rule.base);
  if (rule.has_index()) relied_on_.insert(rule.index);
  const Value wanted = wanted_by(row, reg);
  const Value got = evaluate(state, rule, reg);

  if (reg == kPc && got != wanted && got.is_return_address() && may_anticipate_signing(node, row))
    return;
  const bool are_signed =
      got.is(Kind::signed_return_address) && wanted.is(Kind::signed_return_address);
  if (got == wanted ||
      (are_signed && (got.key() == SigningKey::any || wanted.key() == SigningKey::any))) {
    if (!rule.reads_memory() || rule.has_index()) return;
    const Value slot = evaluate(state, Location::value(rule.base, rule.offset));
    const bool is_exposed =
        slot.shares_base(state[kSp]) && slot.offset() < state[kSp].offset() - image_.arch.red_zone;
    if (is_exposed && rule.vector_granules == 0)
      report(node, state, row, reg, Cause::below_stack_pointer, during_call);
    return;
  }
  if (options_.is_pc_thunk && got == Value::return_address() && rule.kind == Location::Kind::same)
    return;
  Cause cause = Cause::wrong_value;
  if (got.is(Kind::lost) || got.is(Kind::foreign))
    cause = state[kSp].is(Kind::foreign) ? Cause::stack_switch : Cause::lost_value;
  if (got.is(Kind::merged) && !is_surely_off(node, got, wanted)) cause = Cause::lost_value;
  if (rule.kind == Location::Kind::opaque)
    cause = is_missing(rule) && row.source != Source::repaired ? Cause::wrong_value
                                                               : Cause::opaque_rule;
  report(node, state, row, reg, cause, during_call);
}

// Where paths with different stack pointers meet, one rule cannot suit them all. But the next
// branch may part them again, by a condition that has been forgotten.
bool RowCheck::is_surely_off(const Node& node, Value got, Value wanted) const {
  if (!wanted.is(Kind::stack) || work_.solver.highest_offset(got) < wanted.offset()) return true;
  const Disagreement* paths = work_.solver.disagreement(got);
  const auto is_exact = [](Value sp) { return !sp.is(Kind::merged); };
  if (paths == nullptr || !std::ranges::all_of(paths->values, is_exact)) return false;
  const Graph& graph = work_.graph;
  const uint32_t meeting = paths->block;
  // Landing pads aside, a block may be split without any choice.
  constexpr unsigned kMostBlocks = 8;
  uint32_t block = node.block;
  for (unsigned count = 0; count < kMostBlocks && block != meeting; ++count) {
    const auto edges = graph.edges_in(block);
    if (edges.size() != 1) return false;
    block = graph.edges()[edges[0]].from;
    if (graph.last_of(block).is_conditional() || graph.last_of(block).is_indirect_exit())
      return false;
  }
  return block == meeting;
}

DerivedRow RowCheck::actual_row(const State& state, const Row& row, Address& path) const {
  // Where paths disagree on the stack pointer, show one on which the row is wrong.
  State shown = state;
  constexpr unsigned kMostJoins = 16;
  for (unsigned joins = 0; joins < kMostJoins && row.cfa.base == kSp; ++joins) {
    const Disagreement* paths = work_.solver.disagreement(shown[kSp]);
    if (paths == nullptr) break;
    const auto on_path = [&](size_t i) {
      return paths->values[i].with_offset(paths->values[i].offset() + shown[kSp].offset());
    };
    const size_t wrong = on_path(0) == Value::cfa(-int64_t{row.cfa.offset}) ? 1 : 0;
    if (path == 0) path = paths->from[wrong];
    shown.set(kSp, on_path(wrong));
  }
  DerivedRow actual = derive_row(image_.arch, shown, true);
  if (row.cfa.kind == Location::Kind::value && row.cfa.base < kMaxGeneralRegisters &&
      shown[row.cfa.base].shares_base(Value::cfa())) {
    actual.cfa = Location::value(row.cfa.base, -shown[row.cfa.base].offset());
  }
  return actual;
}

void RowCheck::report(const Node& node, const State& state, const Row& row, Register reg,
                      Cause cause, bool during_call) {
  last_right_ = nullptr;
  has_interest_ = true;
  if (findings_ == nullptr) return;
  const bool is_call = node.is_ordinary_call();
  const bool is_for_calls = options_.calls_only || row.calls_only;
  if (Finding* open = open_[reg] == 0 ? nullptr : &(*findings_)[open_[reg] - 1];
      open != nullptr && open->cause == cause) {
    const bool continues = open->range.end == node.address && !open->during_call;
    if (continues || open->range.contains(node.address)) {
      open->range.end = std::max(open->range.end, node.end());
      open->at_call |= is_call;
      open->history |= error_bit(state, row, reg);
      return;
    }
  }
  Finding finding{
      {node.address, node.end()},   cause,         node.mode,        options_.table, reg, is_call,
      during_call && !is_for_calls, row.signed_ra, row.rule_for(reg)};
  finding.stated_key = row.key;
  if (cause == Cause::wrong_value) finding.actual = actual_row(state, row, finding.path);
  finding.context = start_of_context(work_.graph, node);
  finding.history = error_bit(state, row, reg);
  findings_->push_back(std::move(finding));
  open_[reg] = findings_->size();
}

bool starts_with_trampoline(const Image& image, Range entry) {
  return image.arch.find_trampoline(image.program.code_at(image.first_instruction(entry))) !=
         nullptr;
}

std::optional<std::vector<Finding>> check_trampoline(const Image& image, StatedRows& rows,
                                                     Range entry, RegisterSet registers) {
  constexpr uint64_t kLongestTrampoline = 32;
  std::optional<std::vector<Finding>> findings;
  for (Address address = entry.begin; address < entry.end && entry.size() <= kLongestTrampoline;
       ++address) {
    const std::optional<RangedRow> truth =
        image.arch.signal_trampoline_row(address, image.program.code_at(address));
    const RangedRow* stated = truth ? rows.at(address) : nullptr;
    if (stated == nullptr) continue;
    if (!findings) findings.emplace();
    if (stated->row.outermost()) continue;

    // A state in which the truth holds shows whether the stated row says the same in other words.
    State state = State::stated_by(image.arch, truth->row).value_or(State());
    const Row& row = stated->row;
    const bool has_own_sp = row.moved().contains(kSp);
    const auto differs = [&](Register reg, Value wanted) {
      Location rule = reg == kCfa && has_own_sp ? row[kSp] : row.rule_for(reg);
      if (rule.base == kCfa && rule.has_base() && row.cfa.kind == Location::Kind::value) {
        rule.base = row.cfa.base;
        rule.offset += row.cfa.offset;
      }
      return rule.kind != Location::Kind::undefined &&
             (rule.kind == Location::Kind::same || evaluate(state, rule) != wanted);
    };
    Register wrong = kNoRegister;
    if (differs(kPc, Value::return_address())) wrong = kPc;
    if (differs(kCfa, Value::cfa())) wrong = kCfa;
    for (const Register reg : registers& image.arch.general()) {
      if (wrong == kNoRegister && differs(reg, Value::entry(reg))) wrong = reg;
    }
    if (wrong == kNoRegister) continue;
    DerivedRow actual{truth->row.cfa, truth->row.ra, false, SigningKey::any, {}};
    if (wrong < kMaxRegisters) actual.saved.emplace_back(wrong, truth->row[wrong]);
    findings->push_back({.range = truth->range,
                         .cause = Cause::wrong_value,
                         .reg = wrong,
                         .stated = row.rule_for(wrong),
                         .actual = actual,
                         .context = address});
  }
  return findings;
}

}  // namespace unspool
