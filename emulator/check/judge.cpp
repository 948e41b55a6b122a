#include "emulator/check/judge.h"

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

bool is_missing(const Location& rule) {
  return rule == Location::opaque(Unsupported::no_cfa_rule) ||
         rule == Location::opaque(Unsupported::no_return_address_rule);
}

}  // namespace

Judge::Judge(const Image& image, Function& function, StatedRows& rows, Terms terms,
             std::vector<Finding>* findings)
    : image_(image), function_(function), rows_(rows), terms_(terms), findings_(findings) {}

void Judge::before(const Node& node, State& state) {
  const RangedRow* stated = rows_.at(node.address);
  if (stated == nullptr || terms_.calls_only || stated->row.calls_only ||
      node->flow == Flow::undecodable)
    return;
  if (stated != last_right_ || !(state.changed & relied_on_).empty())
    judge(node, state, *stated, false);
}

// An unwinder looks up the return address less one.
void Judge::during_call(const Node& node, State& state) {
  const RangedRow* stated = rows_.at(node.end() - 1);
  if (stated == nullptr || (stated == last_right_ && (state.changed & relied_on_).empty())) return;
  judge(node, state, *stated, true);
}

void Judge::judge(const Node& node, State& state, const RangedRow& stated, bool during_call) {
  const Row& row = stated.row;
  last_right_ = &stated;
  state.changed = {};
  relied_on_ = RegisterSet::of(kSp) | RegisterSet::of(kCfa) | (terms_.registers - row.moved());
  // A row with a rule for SP describes another context on purpose, and so does a signal frame's.
  if (row.outermost() || row.moved().contains(kSp) ||
      (row.signal_frame && row.cfa.kind == Location::Kind::memory))
    return;

  // The usual rules are settled here, and only the others are evaluated in full.
  if (row.cfa != Location::value(kSp, row.cfa.offset) ||
      state[kSp] != Value::cfa(-int64_t{row.cfa.offset})) {
    judge_rule(node, state, row, kCfa, during_call);
    if (evaluate(state, row.cfa) != Value::cfa()) return;
  }
  const int64_t lowest_safe =
      state[kSp].shares_base(Value::cfa()) ? state[kSp].offset() - image_.arch.red_zone : INT64_MIN;
  judge_rule(node, state, row, kPc, during_call);
  for (const Register reg : terms_.registers) {
    const Location& rule = row[reg];
    const bool is_intact = !row.moved().contains(reg) && state[reg] == Value::entry(reg);
    const bool is_in_frame = rule == Location::memory(kCfa, rule.offset) &&
                             rule.offset >= lowest_safe &&
                             state.load(Value::cfa(rule.offset)) == Value::entry(reg);
    if (!is_intact && !is_in_frame) judge_rule(node, state, row, reg, during_call);
  }
}

void Judge::judge_rule(const Node& node, const State& state, const Row& row, Register reg,
                       bool during_call) {
  const Location& rule = row.rule_for(reg);
  if (rule.kind == Location::Kind::undefined) return;
  if (rule.has_base()) relied_on_.insert(rule.base);
  const Value wanted =
      reg == kCfa ? Value::cfa()
                  : (reg == kPc ? Value::return_address(row.signed_ra) : Value::entry(reg));
  const Value got = evaluate(state, rule, reg);

  if (got == wanted) {
    if (rule.kind != Location::Kind::memory) return;
    const Value slot = evaluate(state, Location::value(rule.base, rule.offset));
    const bool is_exposed =
        slot.shares_base(state[kSp]) && slot.offset() < state[kSp].offset() - image_.arch.red_zone;
    if (is_exposed && rule.vector_granules == 0)
      report(node, state, row, reg, Cause::below_stack_pointer, during_call);
    return;
  }
  if (terms_.is_pc_thunk && got == Value::return_address() && rule.kind == Location::Kind::same)
    return;
  Cause cause = Cause::wrong_value;
  if (got.is(Kind::lost) || got.is(Kind::foreign))
    cause = state[kSp].is(Kind::foreign) ? Cause::stack_switch : Cause::lost_value;
  if (rule.kind == Location::Kind::opaque)
    cause = is_missing(rule) && row.source != Source::repaired ? Cause::wrong_value
                                                               : Cause::opaque_rule;
  report(node, state, row, reg, cause, during_call);
}

DerivedRow Judge::actual_row(const State& state, const Row& row, Address& path) const {
  // Where paths disagree on the stack pointer, show one on which the row is wrong.
  State shown = state;
  const Disagreement* paths = nullptr;
  for (int depth = 0; depth < 16 && row.cfa.base == kSp &&
                      (paths = function_.solver().disagreement(shown[kSp])) != nullptr;
       ++depth) {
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

void Judge::report(const Node& node, const State& state, const Row& row, Register reg, Cause cause,
                   bool during_call) {
  last_right_ = nullptr;
  has_interest_ = true;
  if (findings_ == nullptr) return;
  const bool is_call = node->flow == Flow::call && node.after_call != Node::AfterCall::is_local &&
                       !node.callee->is_inlined;
  const bool judges_only_calls = terms_.calls_only || row.calls_only;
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
  Finding finding{{node.address, node.end()},
                  cause,
                  node.thumb,
                  terms_.claim,
                  reg,
                  is_call,
                  during_call && !judges_only_calls,
                  row.signed_ra,
                  row.rule_for(reg)};
  if (cause == Cause::wrong_value) finding.actual = actual_row(state, row, finding.path);
  const Graph& graph = function_.graph();
  const Node* earlier = &node;
  for (int count = 0;
       count < 2 && earlier > graph.nodes().data() && earlier[-1].end() == earlier->address;
       ++count)
    --earlier;
  finding.context = earlier->address;
  finding.history = error_bit(state, row, reg);
  findings_->push_back(std::move(finding));
  open_[reg] = findings_->size();
}

std::optional<std::vector<Finding>> judge_trampoline(const Image& image, StatedRows& rows,
                                                     Range entry, RegisterSet registers) {
  constexpr uint64_t kLongestTrampoline = 32;
  std::optional<std::vector<Finding>> findings;
  for (Address address = entry.begin; address < entry.end && entry.size() <= kLongestTrampoline;
       ++address) {
    const std::optional<RangedRow> truth =
        image.arch.signal_trampoline_row(address, code_at(image.elf, address));
    const RangedRow* stated = truth ? rows.at(address) : nullptr;
    if (stated == nullptr) continue;
    if (!findings) findings.emplace();
    if (stated->row.outermost()) continue;

    // A state in which the truth holds shows whether the stated row says the same in other words.
    State state = State::claimed_by(image.arch, truth->row).value_or(State());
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
    Register wrong = differs(kCfa, Value::cfa())
                         ? kCfa
                         : (differs(kPc, Value::return_address()) ? kPc : kNoRegister);
    for (const Register reg : registers& image.arch.general()) {
      if (wrong == kNoRegister && differs(reg, Value::entry(reg))) wrong = reg;
    }
    if (wrong == kNoRegister) continue;
    DerivedRow actual{truth->row.cfa, truth->row.ra, false, {}};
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
