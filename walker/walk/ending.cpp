// A rule says where a return address should be, and not that one is there. The word may have been
// overwritten, the rule may be wrong, or nothing may have called the function at all: whoever makes
// the stack of a fiber or a thread plants the address of the code that will clean up.
//
// A true return address follows a call. One that does not is believed only if the walk goes on from
// it to one that does, since code may also push an address and jump. Otherwise the stack is cut
// there. It has reached its root if the address looks planted, and the rule that found it was
// checked.
#include "walker/walk/ending.h"

namespace unspool {
namespace {

// Other ways to a caller have checked what they found, or do not use calls.
bool came_by_rule(const Stack& stack, const Trail& trail, size_t index) {
  return trail.steps[index].after_call && trail.steps[index - 1].rule.exists() &&
         stack.frames[index].kind != FrameKind::signal &&
         stack.frames[index].method != Method::runtime;
}

bool is_credible(const Arch& arch, const Trail::Step& step) {
  return step.site != nullptr && (!step.after_call || step.site->follows_call(arch, step.mode));
}

// Nothing returns to the start of a function, and code that is only returned to needs no rows.
bool looks_planted(const Arch& arch, const Site& site) {
  const Site& target = site.module->site(arch, site.offset, false);
  return !target.entry || target.entry == target.place.address ||
         target.place.function_start == target.place.address;
}

void cut_at(size_t index, uwt_status end, Stack& stack, Trail& trail) {
  const Rule& rule = trail.steps[index - 1].rule;
  stack.end = end;
  stack.shortfall = Shortfall::unknown;
  if (end != UWT_ROOT) stack.false_return = stack.frames[index].pc;
  if (end != UWT_ROOT && rule.is_proved) stack.shortfall = Shortfall::overwritten;
  if (end == UWT_ROOT) trail.planted = trail.steps[index].site;
  stack.frames.resize(index);
  trail.steps.resize(index);
  trail.ran_out = false;
  trail.was_cut = true;
}

void cut_unbelievable_frames(Stack& stack, Trail& trail, bool has_all_memory) {
  const Arch& arch = *stack.arch;
  const size_t count = stack.frames.size();
  for (size_t index = 1; index < count; ++index) {
    const Trail::Step& step = trail.steps[index];
    if (is_credible(arch, step) || !came_by_rule(stack, trail, index)) continue;
    const Rule& finder = trail.steps[index - 1].rule;
    if (step.site == nullptr) {
      const bool is_certain = has_all_memory || finder.is_proved;
      return cut_at(index, is_certain ? UWT_CORRUPT_STACK : UWT_NO_MODULE, stack, trail);
    }
    const bool is_last = index + 1 == count;
    const bool leads_on = !is_last && is_credible(arch, trail.steps[index + 1]);
    const bool is_planted = looks_planted(arch, *step.site);
    if (is_planted && (finder.is_proved || (finder.is_examined && !leads_on)))
      return cut_at(index, UWT_ROOT, stack, trail);
    // Go plants an address inside a function of its own, which is the outermost.
    const bool says_end = step.rule.exists() && step.rule.opcode->command == UWT_END;
    const bool is_marked_root = is_last && stack.end == UWT_ROOT && (says_end || step.site->go);
    const bool starts_function = is_planted && step.site->entry.has_value();
    if (starts_function || !(leads_on || is_marked_root || (is_last && trail.ran_out)))
      return cut_at(index, UWT_CORRUPT_STACK, stack, trail);
  }
}

}  // namespace

void cut_false_frames(Stack& stack, Trail& trail, bool has_all_memory) {
  cut_unbelievable_frames(stack, trail, has_all_memory);
  if (stack.end == UWT_ROOT || stack.end == UWT_DEPTH_LIMIT || trail.steps.empty()) return;
  // A `_start` that is written in C has the rows of any function, which take `argc` for its caller.
  const Site* last = trail.steps.back().site;
  if (last == nullptr || !last->is_in_entry_function(*stack.arch)) return;
  stack.end = UWT_ROOT;
  stack.shortfall = Shortfall::unknown;
  stack.false_return.reset();
  trail.was_cut = trail.ran_out = false;
}

}  // namespace unspool
