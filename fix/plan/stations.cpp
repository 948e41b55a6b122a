#include "fix/plan/stations.h"

#include <llvm/ADT/StringExtras.h>

namespace unspool {
namespace {

using Kind = Step::Kind;

bool is_public_label(std::string_view label) {
  return !label.empty() && !label.starts_with('.') && !llvm::isDigit(label[0]) &&
         !label.starts_with("L(");
}

// Of the events, those after the last directive of this kind, with it.
std::span<const Event> from_last(std::span<const Event> events, Kind kind) {
  for (size_t i = events.size(); i-- > 0;) {
    if (events[i].has(kind)) return events.subspan(i);
  }
  return events;
}

}  // namespace

Topic topic_of(const Step& step) {
  const bool is_rule = step.column != kNoRegister && step.kind != Kind::negate_ra_state;
  return is_rule ? step.column : kNoRegister + 1 + std::to_underlying(step.kind);
}

Stations::Stations(const Trace& trace, const Procedure& procedure, const Bans& bans)
    : trace_(trace), procedure_(procedure), bans_(bans) {
  const Address begin = procedure.range.begin;
  if (procedure.is_new) {
    start_ = gap_for_start();
  } else if (const auto events = from_last(trace.between(begin, begin), Kind::start);
             !events.empty() && events[0].has(Kind::start)) {
    start_ = events.data();
  }
  if (start_ == nullptr) return;
  const Event* next = start_;
  const Event* end = std::to_address(trace.events.end());
  for (const FramedInstruction& instruction : procedure.instructions) {
    const Event* first = next;
    while (next != end && next->address <= instruction.range.begin) ++next;
    events_.emplace_back(first, next);
  }
}

bool Stations::is_run_into(size_t index) const {
  const auto all = procedure_.instructions;
  return index > 0 && all[index - 1].runs_on && all[index - 1].range.end == all[index].range.begin;
}

bool Stations::is_shared(size_t index) const {
  const auto events = events_[index];
  return !events.empty() && !events[0].is_directive && site_of(events[0]).uses > 1;
}

bool Stations::may_remove(const Event& directive) const {
  return directive.site != Event::kNoSite && directive.steps.size() == 1 &&
         !bans_.contains({directive.site, kRemoval});
}

std::vector<const Event*> Stations::gaps_in(std::span<const Event> events, Address lowest,
                                            Topic topic, const Event* earliest) const {
  std::vector<const Event*> gaps;
  for (const Event& event : events) {
    if (!event.is_directive && event.address >= lowest &&
        (earliest == nullptr || &event >= earliest) && !bans_.contains({event.site, topic}))
      gaps.push_back(&event);
  }
  return gaps;
}

// A directive that has a partner must not be left out when the file is built with other settings.
const Event* Stations::least_nested(std::span<const Event* const> gaps, const Gap& like) const {
  if (gaps.empty()) return nullptr;
  return std::ranges::min(gaps, {}, [&](const Event* each) {
    const Gap& gap = site_of(*each).gap;
    return std::pair(gap.is_in_macro != like.is_in_macro, gap.conditions);
  });
}

// After the function's label, or else after the macro that most likely made it.
const Event* Stations::gap_for_start() const {
  const Address begin = procedure_.range.begin;
  const auto events = trace_.between(begin, begin);
  const auto gaps = gaps_in(from_last(events, Kind::end), begin, topic_of({Kind::start}), nullptr);
  if (gaps.empty()) return nullptr;
  const auto likelihood = [&](const Event* gap) {
    const Statement* before = site_of(*gap).before;
    if (before == nullptr || gap == events.data()) return 0;
    // Portable code also has the name with an underscore before it.
    const auto bare = [](llvm::StringRef name) { return name.ltrim('_'); };
    if (procedure_.symbol != nullptr && bare(before->label) == bare(procedure_.symbol->name))
      return 3;
    if (is_public_label(before->label)) return 2;
    return before->word.empty() || before->word.starts_with('.') ? 0 : 1;
  };
  const auto backwards = gaps | std::views::reverse;
  const auto best = std::ranges::max_element(backwards, {}, likelihood);
  if (likelihood(*best) == 0) return last_outer(gaps);
  return least_nested({best.base() - 1, gaps.end()}, site_of(**best).gap);
}

// Just before its .size, or else after its last instruction.
const Event* Stations::gap_for_end() const {
  auto events = trace_.between(procedure_.range.end, procedure_.range.end);
  for (size_t i = 1; i < events.size(); ++i) {
    const Statement* before = events[i].is_directive ? nullptr : site_of(events[i]).before;
    const bool is_next_function =
        events[i].has(Kind::start) || (before != nullptr && is_public_label(before->label));
    if (is_next_function || events[i].order != events[i - 1].order + 1) events = events.first(i);
  }
  const Gap& start = site_of(*start_).gap;
  auto gaps = gaps_in(events, procedure_.range.end, topic_of({Kind::end}), nullptr);
  for (const Event* gap : gaps) {
    if (bans_.contains({gap->site, kMustEnd})) return gap;
  }
  for (const Event* gap : gaps) {
    const Site& site = site_of(*gap);
    if (site.after != nullptr && site.after->is(".size") && site.gap.conditions == start.conditions)
      return gap;
  }
  // If it starts in a macro but cannot end in one, it ends under the conditions of that macro's
  // use.
  const auto is_outer = [&](const Event& each) {
    return !each.is_directive && !site_of(each).gap.is_in_macro;
  };
  const Event* use = std::find_if(start_, std::to_address(trace_.events.end()), is_outer);
  for (const Event* like : {start_, use == std::to_address(trace_.events.end()) ? start_ : use}) {
    if (const Event* gap = level_with(gaps, site_of(*like))) return gap;
  }
  return least_nested(gaps, start);
}

// A header whose macro starts functions most likely has one that ends them, so its gaps go first.
const Event* Stations::level_with(std::span<const Event* const> gaps, const Site& like) const {
  const Event* best = nullptr;
  for (const Event* each : gaps) {
    const Site& site = site_of(*each);
    if (site.gap.is_in_macro != like.gap.is_in_macro || site.gap.conditions != like.gap.conditions)
      continue;
    if (site.file == like.file) return each;
    if (best == nullptr) best = each;
  }
  return best;
}

const Event* Stations::gap_for(size_t index, Topic topic, const Event* earliest) const {
  const auto gaps =
      gaps_in(events_[index], procedure_.instructions[index].range.begin, topic, earliest);
  if (gaps.empty()) return nullptr;
  if (index == 0 || is_run_into(index)) return gaps[0];
  for (const Event* gap : gaps | std::views::reverse) {
    const Statement* before = site_of(*gap).before;
    if (before != nullptr && !before->label.empty() && before->word.empty()) return gap;
  }
  return last_outer(gaps);
}

const Event* Stations::demanded_restore(size_t index) const {
  const auto events = events_[index];
  const auto gap = std::ranges::find_if(events, [&](const Event& each) {
    return !each.is_directive && bans_.contains({each.site, kMustRestore}) &&
           !bans_.contains({each.site, topic_of({Kind::restore_state})});
  });
  return gap == events.end() ? nullptr : &*gap;
}

// Unless the two are assembled equally often, one of them would be without the other.
const Event* Stations::gap_to_remember(size_t index, const Event& restore,
                                       const Event* earliest) const {
  auto gaps = gaps_in(events_[index], procedure_.instructions[index].range.begin,
                      topic_of({Kind::remember_state}), earliest);
  if (site_of(restore).uses > 1)
    std::erase_if(gaps,
                  [&](const Event* gap) { return site_of(*gap).uses != site_of(restore).uses; });
  return last_outer(gaps);
}

// The last that is not in a macro, or else the last.
const Event* Stations::last_outer(std::span<const Event* const> gaps) const {
  for (const Event* gap : gaps | std::views::reverse) {
    if (!site_of(*gap).gap.is_in_macro) return gap;
  }
  return gaps.empty() ? nullptr : gaps.back();
}

}  // namespace unspool
