// Withdrawing guesses one at a time, where there are no rows to weigh them by.
//
// A table without bounds is read too far, and a label may belong to another frame. Such an edge
// leads into the middle of an instruction, or to a return that does not find the return address. A
// refuted edge is never restored, so this ends.
#include "emulator/flow/bad_guesses.h"

namespace unspool {
namespace {

bool is_certain(const Edge& edge) { return !edge.is_guess || edge.kind != Edge::Kind::table; }

bool is_nonsense(const Workspace& work, uint32_t block) {
  return std::ranges::any_of(work.graph.nodes_of(block), [&](const Node& node) {
    const bool leaves_code = node->flow != Flow::next && node->flow < Flow::ret &&
                             node->is_direct() && !work.image.is_code(node.destination().address);
    return node->is_nonsense() || leaves_code;
  });
}

}  // namespace

bool refute_guesses(Workspace& work, const Endings& endings) {
  const Graph& graph = work.graph;

  std::vector<uint32_t> bad = endings.unbalanced;
  bad.insert(bad.end(), endings.switches.begin(), endings.switches.end());
  for (const uint32_t block : graph.order()) {
    if (work.solver.reached(block) && is_nonsense(work, block)) bad.push_back(block);
  }
  for (const Finding& obstacle : endings.obstacles)
    bad.push_back(graph.nodes()[graph.node_at(obstacle.range.begin)].block);
  const std::vector<bool> is_sure = blocks_reached_by(graph, is_certain);
  std::erase_if(bad, [&](uint32_t block) { return is_sure[block]; });
  std::vector<bool> is_doomed = blocks_leading_to(graph, std::move(bad), is_certain);

  // No real path starts inside an instruction that another has decoded.
  for (const Node& node : graph.nodes()) {
    if (!work.solver.reached(node.block) || is_doomed[node.block]) continue;
    for (Address inside = node.address + 1; inside < node.end(); ++inside) {
      const uint32_t other = graph.node_at(inside);
      if (other == kNoIndex || !graph.nodes()[other].is_leader) continue;
      is_doomed[graph.nodes()[other].block] = true;
    }
  }
  bool found = false;
  for (const Edge& edge : graph.edges()) {
    if (is_certain(edge) || edge.is_ignored) continue;
    if (!work.solver.reached(edge.from) || !is_doomed[edge.to] || is_sure[edge.to]) continue;
    found |=
        work.guidance.refuted_jumps
            .insert({graph.last_of(edge.from).address, graph.nodes_of(edge.to).front().address})
            .second;
  }
  return found;
}

std::vector<bool> blocks_beyond_doubt(const Graph& graph, const Endings& endings) {
  // Labels in frames of several sizes could vouch for each other wrongly.
  const bool has_one_frame = std::ranges::none_of(
      graph.edges(), [](const Edge& edge) { return edge.is_to_label && edge.is_ignored; });
  std::vector<bool> blocks = blocks_reached_by(graph, is_certain);
  std::vector<uint32_t> witnesses = endings.balanced;
  std::erase_if(witnesses, [&](uint32_t block) {
    const Node& last = graph.last_of(block);
    return last->flow == Flow::jump && !last->is_direct() && !blocks[block];
  });
  // Another function's code may be guessed at, and then guessed to lead back into this one.
  const std::vector<bool> returns =
      blocks_leading_to(graph, std::move(witnesses), [&](const Edge& edge) {
        if (is_certain(edge)) return true;
        return (has_one_frame || !edge.is_to_label) &&
               (blocks[edge.from] || graph.home().range.contains(graph.last_of(edge.from).address));
      });
  for (size_t block = 0; block < blocks.size(); ++block)
    blocks[block] = blocks[block] || returns[block];
  return blocks;
}

}  // namespace unspool
