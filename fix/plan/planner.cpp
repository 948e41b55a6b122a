// The planner reads a procedure as the assembler does, from top to bottom, and keeps the row that
// the directives so far give. Where a rule stops holding, it makes one edit: it removes a directive
// that is wrong, or adds one at the earliest instruction from which the new rule holds. Then it
// reads on from that edit, so the source's later directives are judged with it in place, and one
// missing relative directive costs one edit.
//
// A rule that the source states is replaced only where it is certainly wrong. Each station gets a
// bounded number of edits, so planning ends.
#include "fix/plan/planner.h"

#include "fix/plan/choice.h"
#include "fix/plan/rules.h"

namespace unspool {
namespace {

using Kind = Step::Kind;

class Planner {
 public:
  Planner(const Arch& arch, const Procedure& procedure, const Stations& stations, bool prefers_sp)
      : arch_(arch),
        procedure_(procedure),
        stations_(stations),
        count_(procedure.instructions.size()),
        chooser_(arch, procedure, find_stated_columns(), prefers_sp),
        inserted_(count_),
        edits_(count_) {
    at_entry_.row = arch.entry_row();
    if (procedure.is_new) at_entry_.ours = RegisterSet(~uint64_t{0});
    columns_ = {kCfa, kPc};
    for (const Register reg : arch.callee_saved) columns_.push_back(reg);
  }

  Plan run() {
    for (size_t index = 0; index < count_ && !obstacle_;) {
      const bool is_marked = has_steps(index, [](const Step&) { return true; });
      const auto& all = procedure_.instructions;
      if (!is_marked && !is_waiting_ && stations_.is_run_into(index) &&
          all[index].frames == all[index - 1].frames) {
        ++index;
        continue;
      }
      const Rules rules = read_station(index);
      is_waiting_ = false;
      if (const std::optional<size_t> edited = improve(index, rules)) {
        index = *edited;
        while (!history_.empty() && history_.back().station >= index) history_.pop_back();
        is_waiting_ = true;
        continue;
      }
      if (is_marked || index == 0) history_.push_back({index, rules});
      ++index;
    }
    return finish();
  }

 private:
  struct Snapshot {
    size_t station;  // from which the rules are in force
    Rules rules;
  };

  // Returns which stations set the CFA.
  std::vector<bool> find_stated_columns() {
    std::vector<bool> states_cfa(count_);
    for (size_t index = 0; index < count_; ++index) {
      for (const Event& event : stations_[index]) {
        for (const Step& step : event.steps) stated_columns_.insert(step.column);
        if (event.changes(kCfa)) states_cfa[index] = true;
      }
    }
    return states_cfa;
  }

  bool has_steps(size_t index, FunctionRef<bool(const Step&)> is_meant) const {
    const auto is_stated = [&](const Event& event) {
      return std::ranges::any_of(event.steps, is_meant) && !removed_.contains(&event);
    };
    return std::ranges::any_of(inserted_[index], is_meant, &Insertion::step) ||
           std::ranges::any_of(stations_[index], is_stated);
  }

  // The rules at the instruction, given those at the one before.
  Rules read_station(size_t index) {
    Rules rules = history_.empty() ? at_entry_ : history_.back().rules;
    auto next = inserted_[index].begin();
    for (const Event& event : stations_[index]) {
      for (const Step& step : event.steps) {
        if (!removed_.contains(&event)) rules.apply(step, false);
      }
      for (; next != inserted_[index].end() && next->gap == &event; ++next) {
        next->cfa_before = rules.row.cfa;
        next->follows_restore_state = rules.follows_restore_state;
        rules.apply(next->step, true);
      }
    }
    return rules;
  }

  Fit fit(size_t index, const Rules& rules, Register column) const {
    return chooser_.fit(index, column, rules.row.rule_for(column), rules.row.signed_ra);
  }

  bool holds(size_t index, const Rules& rules, Register column) const {
    if (index < given_up_until_[column] && rules.row.rule_for(column) == Location::undefined())
      return true;
    const Fit now = fit(index, rules, column);
    return now == Fit::right || (now != Fit::wrong && !rules.ours.contains(column));
  }

  // The next step towards a right rule for the column; nothing if it cannot be bettered.
  std::optional<Step> remedy(size_t index, const Rules& rules, Register column) {
    if (holds(index, rules, column)) return std::nullopt;
    const Row& row = rules.row;
    const Location& current = row.rule_for(column);
    const Location rule = chooser_.choose(index, column, current, row.signed_ra);
    const bool is_found = rule.kind != Location::Kind::undefined;
    if (column == kPc && arch_.signs_return_addresses &&
        (chooser_.fit(index, kPc, current, !row.signed_ra) == Fit::right ||
         (!is_found && chooser_.choose(index, kPc, current, !row.signed_ra).has_base())))
      return Step{Kind::negate_ra_state, kPc};
    if (column == kCfa && is_found) return Step{Kind::cfa, kCfa, rule};
    if (column == kCfa)
      return row.outermost() ? std::nullopt : std::optional(Step{Kind::rule, kPc, rule});
    // A slot that something may have overwritten is still the likeliest place.
    const Fit now = fit(index, rules, column);
    if (!is_found && now != Fit::wrong) return std::nullopt;
    if (now == Fit::exposed && chooser_.fit(index, column, rule, row.signed_ra) == now)
      return std::nullopt;
    return Step{Kind::rule, column, rule};
  }

  // The other rules rest on the CFA's, and none matters where the stack is said to end.
  std::span<const Register> columns_that_matter(size_t index, const Rules& rules) const {
    const Row& row = rules.row;
    if ((row.outermost() && !rules.ours.contains(kPc)) || row.moved().contains(kSp)) return {};
    if (fit(index, rules, kCfa) > Fit::exposed) return std::span(columns_).first(1);
    return std::span(columns_).first(row.outermost() ? 2 : columns_.size());
  }

  size_t count_remedies(size_t index, const Rules& rules) {
    return std::ranges::count_if(columns_that_matter(index, rules), [&](Register column) {
      return remedy(index, rules, column).has_value();
    });
  }

  // Makes at most one edit, and returns its station.
  std::optional<size_t> improve(size_t index, const Rules& rules) {
    if (stations_.demanded_restore(index) != nullptr) {
      if (const auto station = restore_earlier_state(index, rules)) return station;
    }
    for (const Register column : columns_that_matter(index, rules)) {
      const std::optional<Step> step = remedy(index, rules, column);
      if (!step) continue;
      if (const auto station = restore_earlier_state(index, rules)) return station;
      if (remove_wrong_directive(index, column)) return index;
      if (const auto station = insert_in_time(index, *step, rules)) return station;
      is_waiting_ = true;
      if (fit(index, rules, column) == Fit::exposed) continue;
      const bool has_gaps = std::ranges::count(stations_[index], false, &Event::is_directive) > 0;
      give_up(index, has_gaps ? Obstacle::Kind::macro_conflict : Obstacle::Kind::no_gap);
      return std::nullopt;
    }
    return anticipate(index, rules) ? std::optional(index) : std::nullopt;
  }

  // Describes a frame pointer or a save as soon as it is there, though the old rule still holds.
  bool anticipate(size_t index, const Rules& rules) {
    for (const Register column : columns_that_matter(index, rules)) {
      const Location& current = rules.row.rule_for(column);
      std::optional<Location> rule;
      if (column == kCfa) {
        if (current == Location::value(kSp, current.offset) && rules.ours.contains(kCfa))
          rule = chooser_.anchor(index, false);
      } else if (current == at_entry_.row.rule_for(column) && current.base != kCfa &&
                 !stated_columns_.contains(column)) {
        // A macro should describe all its saves, whichever registers each of its users changes.
        rule = stations_.is_shared(index) ? new_slot(index, column) : std::nullopt;
        if (!rule) rule = chooser_.home(index, column);
      }
      if (!rule || chooser_.fit(index, column, *rule, rules.row.signed_ra) != Fit::right) continue;
      if (insert(index, {column == kCfa ? Kind::cfa : Kind::rule, column, *rule})) return true;
      is_waiting_ = true;
    }
    return false;
  }

  std::optional<Location> new_slot(size_t index, Register column) const {
    const auto rule_at = [&](size_t at) {
      return procedure_.instructions[at].frames[0]->row.rule_for(column);
    };
    const bool is_new = index == 0 || rule_at(index) != rule_at(index - 1);
    return is_new && rule_at(index).base == kCfa ? std::optional(rule_at(index)) : std::nullopt;
  }

  // After an early exit, goes back to the rules from before its epilogue.
  std::optional<size_t> restore_earlier_state(size_t index, const Rules& rules) {
    constexpr size_t kMostToTry = 64;
    if (index == 0 || stations_.is_run_into(index) || edits_[index] > 0 ||
        has_steps(index, [](const Step&) { return true; }))
      return std::nullopt;
    const Step restore{Kind::restore_state};
    const Step remember{Kind::remember_state};
    const Event* demanded = stations_.demanded_restore(index);
    const Event* gap =
        demanded != nullptr ? demanded : stations_.gap_for(index, topic_of(restore), nullptr);
    if (gap == nullptr) return std::nullopt;
    // Remembered states nest, so only one at the present depth will do.
    size_t until = index;
    for (const Snapshot& earlier : history_ | std::views::reverse | std::views::take(kMostToTry)) {
      const size_t end = std::exchange(until, earlier.station);
      if (earlier.rules.depth < rules.depth) break;
      const bool has_frame =
          earlier.rules.row.cfa != at_entry_.row.cfa && !earlier.rules.row.outermost();
      if (earlier.rules.depth > rules.depth || (!has_frame && demanded == nullptr) ||
          count_remedies(index, earlier.rules) > 0)
        continue;
      for (size_t station = end; station-- > earlier.station;) {
        const Event* partner =
            stations_.gap_to_remember(station, *gap, earliest_gap(station, remember));
        if (partner == nullptr) continue;
        add(index, gap, restore);
        add(station, partner, remember);
        return station;
      }
    }
    return std::nullopt;
  }

  // Removes one whose absence puts the rule right, or else the last, which is then replaced.
  bool remove_wrong_directive(size_t index, Register column) {
    const Event* last = nullptr;
    for (const Event& event : stations_[index]) {
      if (!event.changes(column) || removed_.contains(&event)) continue;
      last = nullptr;
      if (!stations_.may_remove(event) ||
          event.address != procedure_.instructions[index].range.begin)
        continue;
      last = &event;
      removed_.insert(last);
      if (holds(index, read_station(index), column)) return true;
      removed_.erase(last);
    }
    const auto is_replaced = [&](const Event& each) {
      return each.changes(column) && removed_.contains(&each);
    };
    if (last == nullptr || std::ranges::any_of(stations_[index], is_replaced)) return false;
    removed_.insert(last);
    return true;
  }

  // A new place for a value is described where the value gets there. Going back to the stack
  // pointer or to the register itself waits until it is needed.
  std::optional<size_t> insert_in_time(size_t index, const Step& step, const Rules& rules) {
    if (step.location == Location::undefined()) return give_up_value(index, step);
    const auto is_barrier = [&](const Step& other) {
      return other.column == step.column || other.column == kNoRegister ||
             (step.column == kCfa && other.kind == Kind::relative_rule);
    };
    // A stack that was said to end for want of a CFA goes on only from where there is one again.
    const bool may_be_sooner =
        step.kind != Kind::negate_ra_state && (step.column != kPc || !rules.row.outermost());
    size_t first = index;
    while (may_be_sooner && stations_.is_run_into(first) && !has_steps(first, is_barrier) &&
           chooser_.fit(first - 1, step.column, step.location, rules.row.signed_ra) == Fit::right)
      --first;
    // A directive that the new one would override at once had better go.
    if (first < index && remove_wrong_directive(first, step.column)) return first;
    const bool is_return =
        step.location == at_entry_.row.rule_for(step.column) ||
        (step.column == kCfa && step.location == Location::value(kSp, step.location.offset));
    for (size_t tried = 0; tried <= index - first; ++tried) {
      const size_t station = is_return ? index - tried : first + tried;
      if (insert(station, step)) return station;
    }
    return std::nullopt;
  }

  // To call a register undefined too soon is never wrong, so any earlier place will do. The return
  // address goes back only to the start of a statement of several instructions, as RISC-V's `call`.
  std::optional<size_t> give_up_value(size_t index, const Step& step) {
    const auto is_barrier = [&](const Step& other) {
      return other.column == step.column || other.column == kNoRegister;
    };
    for (size_t station = index;; --station) {
      if (insert(station, step)) {
        given_up_until_[step.column] = index;
        return station;
      }
      if (station == 0 || has_steps(station, is_barrier) ||
          (step.column == kPc && !stations_[station].empty()))
        return std::nullopt;
    }
  }

  // A new directive follows those that it overrides, and a register's rule follows the CFA's.
  const Event* earliest_gap(size_t index, const Step& step) const {
    const auto comes_first = [&](const Step& other) {
      return step.column == kCfa ? other.column == kCfa || other.kind == Kind::restore_state
                                 : other.kind != Kind::remember_state || step.kind == other.kind;
    };
    const Event* earliest = nullptr;
    for (const Event& event : stations_[index]) {
      const auto is_here = [&](const Insertion& each) {
        return each.gap == &event && (step.column == kNoRegister || each.step.column == kCfa ||
                                      each.step.kind == Kind::restore_state);
      };
      if (std::ranges::any_of(event.steps, comes_first) ||
          std::ranges::any_of(inserted_[index], is_here))
        earliest = &event;
    }
    return earliest;
  }

  bool insert(size_t index, const Step& step) {
    const Event* gap = stations_.gap_for(index, topic_of(step), earliest_gap(index, step));
    if (gap != nullptr) add(index, gap, step);
    return gap != nullptr;
  }

  void add(size_t index, const Event* gap, const Step& step) {
    if (++edits_[index] > 2 * columns_.size()) give_up(index, Obstacle::Kind::macro_conflict);
    std::vector<Insertion>& here = inserted_[index];
    std::erase_if(here, [&](const Insertion& each) {
      return step.column != kNoRegister && topic_of(each.step) == topic_of(step);
    });
    here.push_back({gap, step});
    here.back().may_copy_operand = procedure_.copies_operands && stations_.is_run_into(index) &&
                                   gap == stations_[index].data() &&
                                   procedure_.instructions[index - 1].adds_constant_to_sp;
    std::ranges::stable_sort(here, {}, [](const Insertion& each) {
      return std::tuple(each.gap, each.step.kind, each.step.location.offset);
    });
  }

  void give_up(size_t index, Obstacle::Kind kind) {
    obstacle_ = {kind, procedure_.instructions[index].range.begin};
  }

  Plan finish() {
    const Event* end = procedure_.is_new ? stations_.gap_for_end() : nullptr;
    if (procedure_.is_new && end == nullptr && !obstacle_)
      give_up(count_ - 1, Obstacle::Kind::no_gap);
    Plan plan{.insertions = {}, .removals = {}, .unsaved = {}, .obstacle = obstacle_};
    if (obstacle_) return plan;
    plan.removals.assign(removed_.begin(), removed_.end());
    if (procedure_.is_new) plan.insertions.push_back({stations_.start(), {Kind::start}});
    for (size_t index = 0; index < count_; ++index) {
      for (Insertion& each : inserted_[index]) {
        const Register column = each.step.column;
        each.is_set_at_start =
            has_steps(0, [&](const Step& step) { return step.column == column; });
        each.signs_with_key_b = each.step.kind == Kind::negate_ra_state &&
                                procedure_.instructions[index].frames[0]->row.key == SigningKey::b;
        plan.insertions.push_back(each);
        if (each.step.location.kind != Location::Kind::undefined) continue;
        if (column != kPc) plan.unsaved.insert(column);
        if (column == kPc && !plan.obstacle)
          plan.obstacle = {Obstacle::Kind::no_rule, each.gap->address};
      }
    }
    if (procedure_.is_new) plan.insertions.push_back({end, {Kind::end}});
    return plan;
  }

  const Arch& arch_;
  const Procedure& procedure_;
  const Stations& stations_;
  size_t count_;
  RegisterSet stated_columns_;  // those that some directive of the source sets
  RuleChooser chooser_;
  Rules at_entry_;
  std::vector<Register> columns_;

  std::vector<std::vector<Insertion>> inserted_;      // by station
  std::vector<uint8_t> edits_;                        // the same
  std::array<size_t, kNoRegister> given_up_until_{};  // by column: see give_up_value()
  std::set<const Event*> removed_;
  std::vector<Snapshot> history_;  // one for each station so far that has directives
  bool is_waiting_ = false;        // for a gap, so that no station may be passed over
  std::optional<Obstacle> obstacle_;
};

}  // namespace

Plan plan_procedure(const Arch& arch, const Trace& trace, const Procedure& procedure,
                    const Bans& bans, bool prefers_sp) {
  const Stations stations(trace, procedure, bans);
  if (stations.start() != nullptr) return Planner(arch, procedure, stations, prefers_sp).run();
  Plan plan;
  plan.obstacle = {procedure.is_new ? Obstacle::Kind::no_gap : Obstacle::Kind::not_from_directives,
                   procedure.range.begin};
  return plan;
}

}  // namespace unspool
