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

bool CheckQueue::settle() {
  std::vector<std::pair<LazyTable*, Range>> functions;
  bool has_doubted = false;
  for (const auto [site, table, may_be_lifted] : std::exchange(doubts_, {})) {
    if (site->trust == Trust::doubted || (may_be_lifted && site->trust == Trust::vouched)) continue;
    site->trust = Trust::doubted;
    site->rules = {};
    has_doubted = true;
    if (const auto function = table->unexamined_function(site->row_address))
      functions.emplace_back(table, *function);
  }
  // The largest first, so that no thread is left with one at the end.
  std::ranges::sort(functions, std::greater(),
                    [](const auto& each) { return std::pair(each.second.size(), each); });
  functions.erase(std::ranges::unique(functions).begin(), functions.end());
  std::vector<Verdict> verdicts(functions.size());
  parallel_for(functions.size(), [&](size_t index, unsigned worker) {
    verdicts[index] = functions[index].first->examine(functions[index].second, worker);
  });
  for (size_t index = 0; index < functions.size(); ++index)
    functions[index].first->remember(functions[index].second, verdicts[index]);
  return has_doubted;
}

bool is_outdated(const Trail& trail) {
  return std::ranges::any_of(trail.steps, [](const Trail::Step& step) {
    return step.rule.exists() && !step.rule.is_examined && step.site->trust == Trust::doubted;
  });
}

}  // namespace unspool
