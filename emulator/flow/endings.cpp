// A function has to return to its caller with the stack as it found it. That holds whatever the
// rows say, so its endings are independent evidence that it was entered and followed rightly.
#include "emulator/flow/endings.h"

#include "emulator/flow/exits.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

Finding obstacle(const Node& node, Cause cause) {
  return {{node.address, node.end()}, cause, node.mode};
}

// Whether the jump or return goes on in a stack that is not this function's.
bool leaves_for_other_stack(const Arch& arch, const Node& last, const State& state) {
  if (state[kSp].is(Kind::foreign)) return true;
  // An exception handler is entered with a computed adjustment to SP.
  const bool left_frame = arch.link_register || last->flow == Flow::jump;
  return state[kSp].is(Kind::dynamic) && state[last->target] == Value() && !state[kFp].is_stack() &&
         left_frame;
}

// A retpoline jumps by returning from a call to itself.
bool is_retpoline_return(const Workspace& work, const State& state) {
  return state.is_like_entry(work.image.arch) &&
         std::ranges::count(work.graph.nodes(), Node::AfterCall::is_local, &Node::after_call) > 0;
}

void add_indirect_ending(const Workspace& work, uint32_t block, Endings& endings) {
  const Arch& arch = work.image.arch;
  const Node& last = work.graph.last_of(block);
  const State& state = work.solver.state_after(block);
  const Value destination = state[last->target];
  const bool has_targets =
      std::ranges::count(work.graph.edges_out(block), Edge::Kind::table, &Edge::kind) > 0;

  if (destination.is_return_address()) {
    if (state[kSp] != Value::cfa(last->pops)) {
      endings.unbalanced.push_back(block);
      return;
    }
    ++endings.balanced;
    endings.breaks_abi |= !state.keeps_callee_saved(arch);
  } else if (!has_targets && leaves_for_other_stack(arch, last, state)) {
    endings.switches_stacks = true;
  } else if (last->flow == Flow::jump && state.is_like_entry(arch)) {
    if (!has_targets || destination.is(Kind::external)) ++endings.balanced;
    const std::optional<Address> pointer = work.image.as_address(destination);
    if (pointer && !has_targets) endings.tail_calls.push_back(arch.code_address(*pointer));
  } else if (has_targets || destination.is(Kind::external)) {
    return;
  } else if (last->flow == Flow::jump) {
    endings.obstacles.push_back(obstacle(last, Cause::indirect_jump));
  } else if (!is_retpoline_return(work, state)) {
    endings.unbalanced.push_back(block);
  }
}

// An import would return to whatever is on top of the frame.
bool leaves_with_frame(Workspace& work, const Exit& exit) {
  const State& state = work.state_at(exit);
  const bool has_frame = state[kSp].is(Kind::stack) && !state.is_like_entry(work.image.arch);
  return !work.graph.home().is_exact() && exit.kind == Edge::Kind::taken && has_frame &&
         work.callees.is_stub(exit.target) && !work.callees.at(exit.target).never_returns;
}

void add_exit(Workspace& work, const Exit& exit, Endings& endings) {
  const Image& image = work.image;
  const Address target = exit.target.address;
  const bool is_at_end = target == work.graph.region_of_block(exit.block).range.end;
  if (!image.is_code(target)) {
    endings.leaves_code |= !is_at_end;
  } else if (is_tail_call(work, exit) && !image.is_unreachable_label(target) &&
             !work.guidance.barred_targets.contains(target)) {
    const bool runs_off = is_at_end && exit.kind != Edge::Kind::taken;
    if (!runs_off) ++endings.balanced;
    if (!is_at_end || !image.starts_with_padding(target)) endings.tail_calls.push_back(exit.target);
  } else if (leaves_with_frame(work, exit)) {
    endings.unbalanced.push_back(exit.block);
  }
}

}  // namespace

Endings find_endings(Workspace& work) {
  Endings endings;
  for (const uint32_t block : work.graph.order()) {
    if (!work.solver.reached(block)) continue;
    const Node& last = work.graph.last_of(block);
    if (last->flow == Flow::undecodable)
      endings.obstacles.push_back(obstacle(last, Cause::undecodable));
    if (last.is_indirect_exit()) add_indirect_ending(work, block, endings);
  }
  for (const Exit& exit : work.graph.exits()) {
    if (work.solver.reached(exit.block)) add_exit(work, exit, endings);
  }
  return endings;
}

}  // namespace unspool
