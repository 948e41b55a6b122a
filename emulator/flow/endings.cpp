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
  return state[kSp].is(Kind::dynamic) && state[last->target] == Value::overwritten() &&
         !state[kFp].is_stack() && left_frame;
}

// A retpoline jumps by returning from a call to itself. A call of the next instruction only gets
// the PC.
bool is_retpoline_return(const Workspace& work, const State& state) {
  return state.is_like_entry(work.image.arch) &&
         std::ranges::any_of(work.graph.nodes(), [](const Node& node) {
           return node.after_call == Node::AfterCall::is_local && node.destination() != node.next();
         });
}

// Returns the callee-saved registers that are changed for certain.
RegisterSet note_changes(const Arch& arch, const State& state, Endings& endings) {
  RegisterSet changed;
  for (const Register reg : arch.callee_saved) {
    if (state[reg] == Value::entry(reg)) continue;
    const bool is_unknown = state[reg].is(Kind::lost) || state[reg].is(Kind::foreign);
    (is_unknown ? endings.unknown : changed).insert(reg);
  }
  endings.changed |= changed;
  return changed;
}

RegisterSet add_balanced(const Workspace& work, uint32_t block, const State& state,
                         Endings& endings) {
  endings.balanced.push_back(block);
  return note_changes(work.image.arch, state, endings);
}

void add_return(const Workspace& work, uint32_t block, Endings& endings) {
  const State& state = work.solver.state_after(block);
  const Value sp = state[kSp];
  const bool is_first = !endings.jumps_to_return_address && endings.unbalanced.empty();
  const bool is_known = sp.shares_base(Value::cfa()) && std::in_range<int32_t>(sp.offset());
  if (is_first && is_known) endings.pops = sp.offset();
  if (!is_known || endings.pops != sp.offset()) endings.pops.reset();
  endings.jumps_to_return_address = true;
  // A word that is popped and jumped to may as well be a continuation that the frame held.
  endings.uses_return_address |=
      work.image.arch.link_register || work.graph.last_of(block)->flow == Flow::ret;
  if (sp != Value::cfa(work.graph.last_of(block)->pops) &&
      !(work.guidance.may_move_sp && is_known)) {
    endings.unbalanced.push_back(block);
    return;
  }
  add_balanced(work, block, state, endings);
  endings.breaks_abi = !(endings.changed | endings.unknown).empty();
}

void add_indirect_ending(const Workspace& work, uint32_t block, Endings& endings) {
  const Arch& arch = work.image.arch;
  const Node& last = work.graph.last_of(block);
  const State& state = work.solver.state_after(block);
  const Value destination = state[last->target];
  const bool has_targets =
      std::ranges::count(work.graph.edges_out(block), Edge::Kind::table, &Edge::kind) > 0;

  if (last->other_link != kNoRegister && !destination.is_return_address())
    endings.other_link = last->other_link;
  if (destination.is_return_address()) {
    add_return(work, block, endings);
  } else if (!has_targets && leaves_for_other_stack(arch, last, state)) {
    endings.switches.push_back(block);
  } else if (last->flow == Flow::jump && state.is_like_entry(arch)) {
    if (has_targets && !destination.is(Kind::external)) return;
    const RegisterSet changed = add_balanced(work, block, state, endings);
    endings.jumps_to_import |=
        destination.is(Kind::external) &&
        work.image.program.relocation_at(work.image.address_at(destination.offset())) != nullptr;
    if (const std::optional<Address> pointer = work.image.as_address(destination)) {
      endings.tail_calls.push_back(work.image.destination_of(*pointer));
      endings.changed_at_tail_calls |= changed;
    }
  } else if (has_targets || destination.is(Kind::external)) {
    return;
  } else if (last->flow == Flow::jump) {
    endings.obstacles.push_back(obstacle(last, Cause::indirect_jump));
  } else if (destination.is(Kind::lost) && state[kSp] == Value::cfa(last->pops)) {
    // The return address went where it was not followed, and the rule for it says so.
    endings.breaks_abi = true;
  } else if (is_retpoline_return(work, state)) {
    add_balanced(work, block, state, endings);
  } else {
    endings.unbalanced.push_back(block);
    endings.pops.reset();
  }
}

// Code that others have reached had its rows checked then, so those say what state it needs.
void add_way_back(Workspace& work, const Exit& exit, Endings& endings) {
  const Address target = work.image.past_padding(exit.target.address,
                                                 work.graph.region_of_block(exit.block).range.end);
  const RangedRow* stated = work.rows.at(target);
  if (stated != nullptr && row_fits(work.state_at(exit), stated->row, {})) {
    endings.rejoins.push_back(exit.block);
  } else if (exit.kind <= Edge::Kind::taken &&
             target != work.graph.region_of_block(exit.block).range.end) {
    endings.unbalanced.push_back(exit.block);
  }
}

// An import would return to whatever is on top of the frame.
bool leaves_with_frame(Workspace& work, const Exit& exit) {
  const State& state = work.state_at(exit);
  const bool has_frame = state[kSp].is(Kind::stack) && !state.is_like_entry(work.image.arch);
  return !work.graph.home().is_exact() && exit.kind == Edge::Kind::taken && has_frame &&
         work.callees.is_stub(exit.target) && !work.callees.at(exit.target).never_returns;
}

// Code that runs off its end goes on only if neither padding nor a cold part follows, and only
// where it leads can show whether it is a function. A call that ends it most likely does not
// return.
void add_tail_call(Workspace& work, const Exit& exit, bool is_at_end, Endings& endings) {
  const bool runs_off = is_at_end && exit.kind != Edge::Kind::taken;
  const bool goes_on =
      !is_at_end || !(work.image.starts_with_padding(exit.target.address) ||
                      (runs_off && work.graph.is_stated_inside_frame(exit.target.address)));
  if (!runs_off) endings.balanced.push_back(exit.block);
  if (goes_on) endings.tail_calls.push_back(exit.target);
  if (runs_off && (!goes_on || exit.kind != Edge::Kind::next)) return;
  const RegisterSet changed = note_changes(work.image.arch, work.state_at(exit), endings);
  if (goes_on) endings.changed_at_tail_calls |= changed;
}

void add_exit(Workspace& work, const Exit& exit, Endings& endings) {
  const Image& image = work.image;
  const Address target = exit.target.address;
  const bool is_at_end = target == work.graph.region_of_block(exit.block).range.end;
  if (!image.is_code(target)) {
    endings.leaves_code |= !is_at_end;
    return;
  }
  const bool is_known = holds(work.guidance.known, target);
  const bool may_start_function = (!is_known || image.region_at(target).range.begin == target) &&
                                  !image.is_unreachable_label(target) &&
                                  !work.guidance.barred_targets.contains(target);
  if (may_start_function && is_tail_call(work, exit)) {
    add_tail_call(work, exit, is_at_end, endings);
  } else if (is_known) {
    add_way_back(work, exit, endings);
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
    const Value sp = work.solver.state_after(block)[kSp];
    const bool returns =
        last.is_indirect_exit() && work.solver.state_after(block)[last->target].is_return_address();
    endings.rises_above_entry |= last->flow == Flow::jump && !returns && !last.is_conditional() &&
                                 sp.shares_base(Value::cfa()) && sp.offset() > 0;
    if (last.is_indirect_exit()) add_indirect_ending(work, block, endings);
  }
  for (const Exit& exit : work.graph.exits()) {
    if (work.solver.reached(exit.block)) add_exit(work, exit, endings);
  }
  return endings;
}

}  // namespace unspool
