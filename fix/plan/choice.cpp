// An unwinder reads rows in the order of addresses, whatever the flow of control. So a rule lasts
// for a run of neighbouring instructions, and the rule with the longest run needs the fewest
// directives.
#include "fix/plan/choice.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

Value wanted_in(const Frame& frame, Register column, bool signed_ra) {
  if (column == kCfa) return Value::cfa();
  return column == kPc ? Value::return_address(signed_ra, frame.row.key) : Value::entry(column);
}

Fit fit_of(const Arch& arch, const Frame& frame, Register column, const Location& rule,
           bool signed_ra) {
  if (rule == Location() && frame.need_not_keep.contains(column) &&
      !frame.row.rule_for(column).has_base())
    return Fit::right;
  const State& state = frame.state;
  const Value got = evaluate(state, rule, column);
  if (got != wanted_in(frame, column, signed_ra))
    return got.is(Kind::lost) || got.is(Kind::foreign) ? Fit::unknown : Fit::wrong;
  if (!rule.reads_memory()) return Fit::right;
  const Value slot = evaluate(state, Location::value(rule.base, rule.offset));
  const bool is_exposed =
      slot.shares_base(state[kSp]) && slot.offset() < state[kSp].offset() - arch.red_zone;
  return is_exposed ? Fit::exposed : Fit::right;
}

bool has_usable_sp(const Frame* frame) {
  return frame->trusts_sp && frame->state[kSp].shares_base(Value::cfa());
}

// Assemblers disagree on a negative offset for the CFA, and none has a name for a scalable one.
bool can_be_written(const Arch& arch, Register column, const Location& rule) {
  if (rule.vector_granules != 0) return false;
  if (column == kCfa) return rule.kind != Location::Kind::value || rule.offset >= 0;
  return rule.base != kCfa || rule.offset % arch.word_size == 0;
}

}  // namespace

RuleChooser::RuleChooser(const Arch& arch, const Procedure& procedure,
                         const std::vector<bool>& states_cfa, bool prefers_sp)
    : arch_(arch), instructions_(procedure.instructions), prefers_sp_(prefers_sp) {
  for (size_t index = 0; index < instructions_.size(); ++index) {
    const bool has_sp = std::ranges::all_of(instructions_[index].frames, has_usable_sp);
    without_sp_.push_back(without_sp_.back() + (has_sp ? 0 : 1));
    stating_cfa_.push_back(stating_cfa_.back() + (states_cfa[index] ? 1 : 0));
    if (index > 0 && instructions_[index].frames == instructions_[index - 1].frames) continue;
    const auto note = [&](const Frame& each, Register column, Register reg) {
      const std::pair home(column, each.row.rule_for(column));
      if (each.state[reg] != wanted_in(each, column, each.row.signed_ra) &&
          home.second.base == kCfa && std::ranges::count(homes_, home) == 0)
        homes_.push_back(home);
    };
    for (const Frame* each : instructions_[index].frames) {
      for (const auto& [reg, rule] : each->row.saved) note(*each, reg, reg);
      if (arch.link_register) note(*each, kPc, *arch.link_register);
    }
  }
}

Fit RuleChooser::fit(size_t index, Register column, const Location& rule, bool signed_ra) const {
  Fit worst = Fit::right;
  for (const Frame* each : instructions_[index].frames)
    worst = std::max(worst, fit_of(arch_, *each, column, rule, signed_ra));
  return worst;
}

std::vector<Location> RuleChooser::candidates(size_t index, Register column, bool signed_ra) const {
  std::vector<Location> rules;
  if (column != kCfa) rules.push_back(column == kPc ? arch_.entry_ra : Location());
  for (const Frame* each : instructions_[index].frames) {
    if (column != kCfa) rules.push_back(each->row.rule_for(column));
  }
  const State& state = frame(index).state;
  const Value wanted = wanted_in(frame(index), column, signed_ra);
  for (const Register reg : arch_.general()) {
    if (column == kCfa ? state[reg].shares_base(wanted) : state[reg] == wanted && reg != column)
      rules.push_back(Location::value(reg, wanted.offset() - state[reg].offset()));
  }
  // A slot of a realigned frame has no fixed distance from the CFA, so it is found by a register.
  for (const Slot& slot : state.slots()) {
    if (column == kCfa ? !slot.contents.shares_base(wanted) : slot.contents != wanted) continue;
    const bool is_fixed = slot.address.shares_base(Value::cfa());
    if (is_fixed && column != kCfa) {
      rules.push_back(Location::memory(kCfa, slot.address.offset()));
      continue;
    }
    for (const Register reg : arch_.general()) {
      if (!state[reg].shares_base(slot.address) || (is_fixed && state[reg].is(Kind::stack)))
        continue;
      rules.push_back(Location::memory(reg, slot.address.offset() - state[reg].offset(),
                                       -slot.contents.offset()));
    }
  }
  if (column == kCfa) std::ranges::copy(rules_by_distance(arch_, state), std::back_inserter(rules));
  std::erase_if(rules, [&](const Location& rule) {
    return !can_be_written(arch_, column, rule) ||
           fit(index, column, rule, signed_ra) > Fit::exposed;
  });
  return rules;
}

size_t RuleChooser::end_of_run(size_t index, Register column, const Location& rule,
                               bool signed_ra) {
  Run other;
  Run& run = column == kCfa ? cfa_runs_.at(rule.base) : other;
  if (run.rule == rule && run.begin <= index && index < run.end) return run.end;
  size_t end = index;
  while (end < instructions_.size() && fit(end, column, rule, signed_ra) == Fit::right) ++end;
  run = {rule, index, end};
  return end;
}

// It has to stay put until the caller's value is back, unlike a pointer into a buffer.
bool RuleChooser::is_frame_pointer(size_t index, size_t end, Register reg) const {
  const State& state = frame(index).state;
  if (!arch_.frame_pointers().contains(reg)) return false;
  const Value pointed_at = state.load(state[reg]);
  const bool marks_frame = pointed_at == Value::entry(reg) || pointed_at.is_return_address() ||
                           state[reg] == Value::cfa() || state[reg] == state[kSp];
  return marks_frame && (end == instructions_.size() || !instructions_[end - 1].runs_on ||
                         frame(end).state[reg] == Value::entry(reg));
}

std::optional<Location> RuleChooser::anchor(size_t index, bool is_needed_now) {
  std::optional<Location> best;
  size_t best_end = 0;
  for (const Location& rule : candidates(index, kCfa, false)) {
    if (rule.base == kSp || rule.kind != Location::Kind::value) continue;
    const size_t end = end_of_run(index, kCfa, rule, false);
    // The source's own directives for those instructions count on another base.
    const size_t last = is_needed_now ? end : std::min(end + 1, instructions_.size());
    if (stating_cfa_[last] > stating_cfa_[index + 1]) continue;
    const bool is_wanted = without_sp_[end] > without_sp_[index] ||
                           (!prefers_sp_ && is_frame_pointer(index, end, rule.base));
    if (!is_wanted || end <= best_end) continue;
    best = rule;
    best_end = end;
  }
  return best;
}

Location RuleChooser::choose(size_t index, Register column, const Location& current,
                             bool signed_ra) {
  std::vector<Location> rules = candidates(index, column, signed_ra);
  if (column == kCfa) {
    const auto is_on = [&](Register base) {
      return [base](const Location& rule) {
        return rule.base == base && rule.kind == Location::Kind::value;
      };
    };
    const bool has_sp = without_sp_[index + 1] == without_sp_[index];
    if (const auto rule = has_sp ? anchor(index, true) : std::nullopt) return *rule;
    for (const Register base : {current.base, kSp}) {
      const auto rule = std::ranges::find_if(rules, is_on(base));
      if (rule != rules.end() && has_sp) return *rule;
    }
    if (rules.size() > 1) std::erase_if(rules, is_on(kSp));
  }
  if (rules.empty()) return Location::undefined();
  if (rules.size() == 1) return rules[0];
  return std::ranges::max(
      rules, {}, [&](const Location& rule) { return end_of_run(index, column, rule, signed_ra); });
}

std::optional<Location> RuleChooser::home(size_t index, Register column) const {
  const std::pair home(column, frame(index).row.rule_for(column));
  if (home.second.base != kCfa || std::ranges::count(homes_, home) == 0 ||
      !can_be_written(arch_, column, home.second))
    return std::nullopt;
  return home.second;
}

}  // namespace unspool
