// The transfer function of a call.
//
// A callee that runs straight to its return, and does more than the ABI allows, is executed in the
// caller's own state. Any other that can be seen has its summary applied. Only an unseen one is
// taken to keep the ABI: to overwrite the scratch registers and the stack below SP, and no more.
#include "emulator/flow/solver.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

void apply_writes(const Arch& arch, const CalleeSummary& summary, State& state) {
  constexpr uint64_t kMostBytesToList = 256;
  const Value first = state[kSp].with_offset(state[kSp].offset() + summary.writes.begin);
  if (summary.writes.empty() || !first.is_stack()) return;
  state.erase(first, summary.writes.size(), arch, true);
  if (!summary.saves_there) return;
  // Which register went where is not known, so a rule that names one of these slots may be right.
  for (uint64_t at = 0; at < std::min(summary.writes.size(), kMostBytesToList);
       at += arch.word_size) {
    const Value address = first.with_offset(first.offset() + at);
    if (!state.has_slot_at(address)) state.insert(address, Value::lost());
  }
}

}  // namespace

// The scratch registers that keep their values while the callee runs, whatever it seems to write.
RegisterSet Solver::spared_by(const Node& call, const State& state) const {
  RegisterSet spared;
  if (options_.survives_calls) spared.insert(*options_.survives_calls);
  if (!arch_.link_register) return spared;
  // A second link register exists so that the first can be left alone.
  if (call->link != *arch_.link_register) spared.insert(*arch_.link_register);
  if (const auto shadow = arch_.shadow_stack_pointer; shadow && state.has_slots_on(state[*shadow]))
    spared.insert(*shadow);
  return spared;
}

void Solver::overwrite_scratch(const Node& call, State& state) {
  // A compiler that can see a callee keeps values in the scratch registers that it leaves alone.
  const std::optional<RegisterSet> written =
      options_.looks_into_callees ? callees_.clobbers(*call.callee) : scratch_registers_;
  const RegisterSet doomed =
      (scratch_registers_ & written.value_or(scratch_registers_)) - spared_by(call, state);
  const bool needs_other_base = !state[kSp].is(Kind::stack);
  for (const Register reg : doomed) {
    const Value value = state[reg];
    if (value.is(Kind::overwritten)) continue;
    const bool is_only_copy = value.is_preserved() && !state.has_in_slot(value);
    if ((is_only_copy || (needs_other_base && value.is(Kind::stack))) && reg != call->link)
      spoiled_.insert(reg);
    const bool matters = value.is_stack() || value.is_preserved();
    state.set(reg, !written && matters ? Value::lost() : Value::overwritten());
  }
}

// Go's prologue asks for more stack before it has saved the link register. It passes the return
// address in another, and gets it back in the link register.
bool Solver::is_call_for_stack(const Node& call, const State& state) const {
  if (call->link == kNoRegister || state[call->link] != Value::return_address() ||
      state.has_saved_return_address() || image_.follows_c_abi(call.address))
    return false;
  for (const Register reg : arch_.general() - RegisterSet::of(call->link)) {
    if (state[reg] == Value::return_address()) return true;
  }
  return false;
}

void Solver::run_inlined(const Node& call, State& state, Observer* observer) {
  const uint32_t name = &call - graph_.nodes().data();
  if (observer != nullptr) {
    State during = state;
    if (call->link != kNoRegister) during.set(call->link, {Kind::stale_link, name, 0});
    observer->during_call(call, during);
  }
  transfer_.link(call, image_.value_of(Arch::pointer_to(call.next())), state);
  callees_.for_each_inlined(*call.callee,
                            [&](const Located& inner) { transfer_.execute(inner, name, state); });
}

void Solver::call(const Node& node, State& state, Observer* observer) {
  if (node.after_call == Node::AfterCall::is_local) {
    transfer_.link(node, image_.value_of(Arch::pointer_to(node.next())), state);
    return;
  }
  if (node.callee->is_inlined) {
    run_inlined(node, state, observer);
    return;
  }
  if (!node->is_direct() && state[node->target].is_return_address()) {
    calls_that_return_.insert(node.address);
    if (observer != nullptr) observer->during_call(node, state);
    return;
  }
  const bool asks_for_stack = is_call_for_stack(node, state);

  if (!asks_for_stack) overwrite_scratch(node, state);
  const uint32_t name = &node - graph_.nodes().data();
  if (node->link != kNoRegister) state.set(node->link, {Kind::stale_link, name, 0});
  state.comparison = {};
  state.erase_below_sp();
  if (observer != nullptr) observer->during_call(node, state);

  if (asks_for_stack) {
    overwrite_scratch(node, state);
    state.set(node->link, Value::return_address());
  }

  // What a callee does to registers is put down to its own rows until it has returned.
  if (const CalleeSummary* summary = node.callee->summary) {
    for (const Register reg : summary->changes)
      state.set(reg, summary->reads_there || summary->rests_on_guess ? Value::lost()
                                                                     : Value::overwritten());
    apply_writes(arch_, *summary, state);
  }
  // A shared prologue in another file is known only to do something to SP.
  if (node.callee->is_stub && unusual_link(arch_, node) != kNoRegister)
    state.set(kSp, {Kind::foreign, name, 0});
  if (node.pops() == 0) return;
  // A profiling hook pops the link register that was pushed for it.
  if (node->link != kNoRegister && node.callee->pops == arch_.word_size)
    state.set(node->link, state.load(state[kSp]));
  state.set(kSp, transfer_.plus(state[kSp], node.pops()));
}

}  // namespace unspool
