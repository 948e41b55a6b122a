// Assembly shares a piece of code by jumping to it with a continuation: the place to go on at, in a
// register. Where several such jumps meet, the states join their continuations to nothing. So those
// are collected by a search backwards from the jump that uses them, which visits each block once
// for each register. Only code without an FDE is searched, since elsewhere the rows show the
// labels.
#include "emulator/flow/continuations.h"

namespace unspool {
namespace {

// The register that had, at the start of the block, what `reg` has at its end. kNoRegister if none.
Register source_of(const Arch& arch, std::span<const Node> block, Register reg) {
  for (const Node& node : block | std::views::reverse) {
    if (!written_by(node).contains(reg)) continue;
    if (node->effects.size() != 1 || node.is_conditional()) return kNoRegister;
    const Effect& effect = node->effects[0];
    const bool is_copy = effect.op == Effect::Op::add && effect.to == reg &&
                         effect.a < arch.general_count && effect.b == kNoRegister &&
                         effect.constant == 0 && !effect.is_displaced;
    if (!is_copy) return kNoRegister;
    reg = effect.a;
  }
  return reg;
}

}  // namespace

bool passes_continuation(Workspace& work, const Exit& exit) {
  if (work.graph.home().is_exact() || work.callees.is_stub(exit.target) ||
      work.image.region_at(exit.target.address).is_exact())
    return false;
  const State& state = work.state_at(exit);
  for (const Register reg : work.image.arch.general()) {
    const Value held = work.with_passed_base(state[reg]);
    if (!held.is(Value::Kind::address)) continue;
    const Address label =
        work.image.arch.code_address(work.image.address_at(held.offset())).address;
    if (work.graph.region_of(label) != nullptr && work.graph.node_at(label) == kNoIndex)
      return true;
  }
  return false;
}

std::vector<JumpTarget> continuations_of(const Workspace& work, uint32_t block) {
  const Graph& graph = work.graph;
  const Image& image = work.image;
  const Node& jump = graph.last_of(block);
  const std::pair start(block, register_jumped_through(image.arch, jump));
  if (graph.home().is_exact() || start.second == kNoRegister) return {};
  const bool has_frame = !work.solver.state_after(block).is_like_entry(image.arch);

  std::vector<JumpTarget> targets;
  llvm::DenseSet<std::pair<uint32_t, Register>> seen{start};
  for (llvm::SmallVector<std::pair<uint32_t, Register>, 16> pending{start}; !pending.empty();) {
    const auto [each, reg] = pending.pop_back_val();
    const std::optional<Address> pointer =
        image.as_address(work.with_passed_base(work.solver.state_after(each)[reg]));
    if (pointer && image.is_code(*pointer)) {
      const CodeAddress target = image.destination_of(jump, *pointer);
      // A choice between functions is a tail call.
      if (image.is_function_start(target.address) || image.region_at(target.address).is_exact())
        return {};
      targets.push_back({target, false});
      continue;
    }
    const Register source = source_of(image.arch, graph.nodes_of(each), reg);
    if (source == kNoRegister || (each == 0 && has_frame)) return {};
    for (const uint32_t index : graph.edges_in(each)) {
      const Edge& edge = graph.edges()[index];
      if (work.solver.reached(edge.from) && !edge.is_ignored &&
          seen.insert({edge.from, source}).second)
        pending.emplace_back(edge.from, source);
    }
  }
  return targets;
}

}  // namespace unspool
