// Where a function ends.
//
// A jump out of the code explored so far is a tail call, a way into another part of this function,
// or a path that cannot happen. The state tells the first from the second: a tail call has given up
// its frame. The rows at the target tell the second from the third, since compilers point
// impossible paths at whatever happens to come next.
#include "emulator/flow/exits.h"

#include "emulator/flow/continuations.h"

namespace unspool {
namespace {

// Whether the path that runs off the end of its region really goes on into what follows.
bool runs_on(Workspace& work, const Exit& exit, const RangedRow* stated) {
  if (stated != nullptr) return row_fits(work.state_at(exit), stated->row, {});
  return !work.image.starts_with_padding(exit.target.address) &&
         exit.kind != Edge::Kind::after_call;
}

// A cold part whose first block is a landing pad starts with a nop that never runs, under the
// default row. What seems to jump to that nop is aimed at an empty part with the same address.
bool is_lead_in(Workspace& work, const Region& region, Address target) {
  if (!region.is_exact() || target != region.range.begin) return false;
  const Address first = work.image.first_instruction(region.range);
  const RangedRow* stated = work.rows.at(first);
  return stated != nullptr && stated->range.begin > target &&
         !work.image.arch.is_entry_row(stated->row);
}

// For an exit with a live frame to a region that has not been explored.
bool leads_to_own_part(Workspace& work, const Exit& exit) {
  const Image& image = work.image;
  const Address target = exit.target.address;
  if (image.is_unreachable_label(target) || work.callees.is_stub(exit.target)) return false;

  const Region to = image.region_at(target);
  if (is_lead_in(work, to, target)) return false;
  const RangedRow* stated = to.is_exact() ? work.rows.at(target) : nullptr;
  const bool looks_like_function =
      stated != nullptr ? target == to.range.begin && image.arch.is_entry_row(stated->row)
                        : image.is_function_start(target);
  const bool is_denied = stated != nullptr && looks_like_function;  // see bar_doubtful_targets()
  // A compiler lets the paths that cannot happen run off the end, or jump there.
  if (target == work.graph.region_of_block(exit.block).range.end) {
    if (is_denied) return exit.kind <= Edge::Kind::taken && !work.graph.last_of(exit.block)->is_nop;
    return !looks_like_function && runs_on(work, exit, stated);
  }
  return is_denied || !looks_like_function || !work.callees.at(exit.target).never_returns;
}

// Whether some edge from another region brings a state that suits the row.
bool is_entered_as_stated(Workspace& work, uint32_t block, const Row& row) {
  const Region& region = work.graph.region_of_block(block);
  return std::ranges::any_of(work.graph.edges_in(block), [&](uint32_t index) {
    const Edge& edge = work.graph.edge(index);
    if (!work.solver.reached(edge.from) || &work.graph.region_of_block(edge.from) == &region)
      return false;
    const State& state = work.solver.state_along(edge.from, edge.kind);
    return state[kSp].is(Value::Kind::foreign) ||
           row_fits(state, row, work.image.arch.callee_saved);
  });
}

}  // namespace

bool is_tail_call(Workspace& work, const Exit& exit) {
  const Image& image = work.image;
  const State& state = work.state_at(exit);
  if (exit.kind == Edge::Kind::landing_pad || !state.is_like_entry(image.arch)) return false;
  // A speculation may be the middle of a function, which only shows where that returns.
  const Address target = exit.target.address;
  if (!work.guidance.stops_at_early_jumps && exit.kind == Edge::Kind::taken &&
      !image.is_function_start(target) && !image.region_at(target).is_exact() &&
      !work.callees.is_stub(exit.target)) {
    return false;
  }
  if (passes_continuation(work, exit)) return false;
  // A register that is only saved, not yet restored, shows that the function goes on.
  for (const Register reg : image.arch.callee_saved) {
    if (state[reg] != Value::entry(reg) && state.has_in_slot(Value::entry(reg))) return false;
  }
  return true;
}

bool follow_exits(Workspace& work) {
  Graph& graph = work.graph;
  bool grew = false;
  for (const Exit& exit : graph.exits()) {
    const Address target = exit.target.address;
    if (!work.solver.reached(exit.block) || !work.image.is_code(target)) continue;
    const bool is_nearby = graph.region_of(target) != nullptr;
    // Without an FDE, the region may hold other functions too.
    const bool may_leave =
        !is_nearby || (exit.kind == Edge::Kind::taken && !graph.home().is_exact() &&
                       graph.node_at(target) == kNoIndex);
    if (may_leave && is_tail_call(work, exit)) continue;
    const bool comes_back = exit.kind <= Edge::Kind::taken && passes_continuation(work, exit);
    if (is_nearby || comes_back || leads_to_own_part(work, exit)) grew |= graph.follow(exit.target);
  }
  return grew;
}

bool bar_doubtful_targets(Workspace& work, std::span<const Address> insisted) {
  const Graph& graph = work.graph;
  if (graph.region_count() == 1) return false;
  bool found = false;
  for (uint32_t block = 1; block < graph.block_count(); ++block) {
    const Address address = graph.nodes_of(block).front().address;
    const Region& region = *graph.region_of(address);
    const bool starts_other_entry =
        region.range.begin == address && region.is_exact() && &region != &graph.home();
    if (!starts_other_entry || !work.solver.reached(block) ||
        std::ranges::count(insisted, address) > 0)
      continue;
    const RangedRow* stated = work.rows.at(address);
    if (stated != nullptr && !is_entered_as_stated(work, block, stated->row))
      found |= work.guidance.barred_targets.insert(address).second;
  }
  return found;
}

}  // namespace unspool
