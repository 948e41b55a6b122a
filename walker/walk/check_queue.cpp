#include "walker/walk/check_queue.h"

namespace unspool {
namespace {

bool calls(const Arch& arch, Site* caller, const Site& callee) {
  if (caller == nullptr || caller->module != callee.module || !caller->place.address) return false;
  return caller->callee(arch) == callee.entry;
}

// Whether the step got the caller's frame pointer from memory, and so owes nothing to its callees.
bool reloads_frame_pointer(const Trail::Step& step) {
  const uwt_opcode* opcode = step.rule.opcode;
  return opcode == nullptr || opcode->command == UWT_SIGNAL ||
         (opcode->command <= UWT_FROM_LINK && opcode->slots.fp != 0);
}

}  // namespace

void CheckQueue::doubt(const Arch& arch, const Trail::Step& step, bool may_be_lifted) {
  if (!step.rule.exists() || step.site->trust == Trust::doubted) return;
  doubts_.push_back({step.site, step.site->module->table(arch), may_be_lifted});
}

void CheckQueue::add(const Arch& arch, const Trail& trail, uwt_status end) {
  const std::vector<Trail::Step>& steps = trail.steps;
  if (trail.was_cut || (end != UWT_ROOT && end != UWT_DEPTH_LIMIT && !trail.ran_out)) {
    for (const Trail::Step& step : steps) doubt(arch, step, false);
    return;
  }
  size_t giver = 0;  // the first of the steps that the frame pointer has come through
  for (size_t index = 0; index < steps.size(); ++index) {
    const Trail::Step& step = steps[index];
    const uwt_opcode* opcode = step.rule.opcode;
    const bool is_plain =
        step.rule.exists() && opcode->command <= UWT_FROM_LINK && opcode->base == kSp;
    if (step.rule.exists() && step.site->trust == Trust::suspected) doubt(arch, step, false);
    if (step.rule.exists() && opcode->command != UWT_END &&
        (!is_plain || step.site->trust == Trust::unknown)) {
      if (!step.has_rival && index + 1 < steps.size() &&
          calls(arch, steps[index + 1].site, *step.site)) {
        if (step.site->trust == Trust::unknown) step.site->trust = Trust::vouched;
      } else {
        doubt(arch, step, !step.has_rival);
        for (; !is_plain && giver < index; ++giver) doubt(arch, steps[giver], false);
      }
    }
    if (reloads_frame_pointer(step)) giver = index;
  }
}

void CheckQueue::drop_lifted_doubts() {
  std::erase_if(doubts_, [](const Doubt& each) {
    return each.site->trust == Trust::doubted ||
           (each.may_be_lifted && each.site->trust == Trust::vouched);
  });
}

size_t CheckQueue::start_round() {
  drop_lifted_doubts();
  Round& round = rounds_.emplace_back();
  for (const auto [site, table, may_be_lifted] : doubts_) {
    if (std::exchange(site->trust, Trust::suspected) == Trust::suspected) continue;
    round.sites.push_back(site);
    const std::optional<Range> function = table->unexamined_function(site->row_address);
    if (function && examinations_.try_emplace({table, function->begin}, *function).second)
      round.functions.emplace_back(table, function->begin);
  }
  doubts_.clear();
  // The largest first, so that no thread is left with one at the end.
  std::ranges::stable_sort(round.functions, std::greater(),
                           [&](Key key) { return examinations_.at(key).function.size(); });
  uint64_t bytes = 0;
  for (const Key& key : round.functions) {
    Examination& each = examinations_.at(key);
    bytes += each.function.size();
    each.done = tasks_.add(TaskQueue::Task([&each, table = key.first](unsigned worker) {
      each.verdict = table->examine(each.function, worker);
    }));
  }
  // A thread has to set up its own analysers.
  constexpr uint64_t kWorthAThread = 4 << 10;
  if (bytes >= kWorthAThread) tasks_.call_helpers();
  return finished_rounds_ + rounds_.size();
}

void CheckQueue::finish_round(size_t round) {
  for (; finished_rounds_ < round; ++finished_rounds_, rounds_.pop_front()) {
    for (const Key& key : rounds_.front().functions) {
      const Examination& each = examinations_.at(key);
      tasks_.wait_for(each.done);
      key.first->remember(each.function, each.verdict);
      examinations_.erase(key);
    }
    for (Site* site : rounds_.front().sites) {
      site->trust = Trust::doubted;
      site->rules = {};
    }
  }
}

bool CheckQueue::settle() {
  drop_lifted_doubts();
  if (doubts_.empty()) return false;
  finish_round(start_round());
  return true;
}

bool is_outdated(const Trail& trail) {
  return std::ranges::any_of(trail.steps, [](const Trail::Step& step) {
    return step.rule.exists() && !step.rule.is_examined && step.site->trust == Trust::doubted;
  });
}

}  // namespace unspool
