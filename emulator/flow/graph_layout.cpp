// Laying a function's instructions out as blocks and edges, in an order that suits the solver.
#include "emulator/flow/graph.h"

namespace unspool {

namespace {

using AfterCall = Node::AfterCall;

constexpr uint32_t kReached = kNoIndex - 1;  // the rank of a block that awaits its own

}  // namespace

const Node* Graph::final_call(uint32_t block) const {
  uint32_t index = blocks_[block].end - 1;
  while (index > blocks_[block].first && nodes_[index]->is_nop) --index;
  const Node& node = nodes_[index];
  return node.is_ordinary_call() && !node.is_conditional() ? &node : nullptr;
}

void Graph::add_edge(uint32_t block, CodeAddress target, Edge::Kind kind, bool is_guess) {
  const uint32_t node = node_at(target.address);
  if (node != kNoIndex && nodes_[node].is_leader) {
    edges_.push_back({block, nodes_[node].block, kind, is_guess});
  } else {
    exits_.push_back({block, target, kind});
  }
}

// Padding after a call is no more likely to run than the call is to return.
bool Graph::pads_a_call(uint32_t block) const {
  const uint32_t first = blocks_[block].first;
  return last_of(block)->is_nop && first > 0 && nodes_[first - 1].end() == nodes_[first].address &&
         nodes_[first - 1]->flow == Flow::call &&
         std::ranges::all_of(nodes_of(block), [](const Node& node) { return node->is_nop; });
}

void Graph::add_landing_pad(uint32_t block) {
  const Node& call = last_of(block);
  const CallSite* site = find_containing(find_region(call.address)->call_sites, call.end() - 1);
  if (site == nullptr) return;
  const size_t edge = edges_.size();
  add_edge(block, {image_.destination_of(site->landing_pad).address, call.mode},
           Edge::Kind::landing_pad);
  // A range may take in calls that cannot throw, with other frames, but it ends with one that can.
  if (edge < edges_.size()) edges_[edge].surely_throws = site->range.end == call.end();
}

void Graph::add_edges(uint32_t block) {
  using enum Edge::Kind;
  const Node& last = last_of(block);
  if (last->flow == Flow::call && last.after_call == AfterCall::withheld) {
    const CodeAddress resumes_at{resume_address(last), last.mode};
    if (!last.callee->never_returns && node_at(resumes_at.address) != kNoIndex)
      add_edge(block, resumes_at, after_call);
  } else if (final_call(block) != nullptr || pads_a_call(block) ||
             last.after_call == AfterCall::guessed) {
    if (last.after_call != AfterCall::cut)
      add_edge(block, last.next(), after_call, last.after_call == AfterCall::guessed);
  } else if (last->flow == Flow::next || last.is_conditional() || last.calls_out()) {
    add_edge(block, last.next(), next);
  }
  if (last.has_landing_pad) add_landing_pad(block);
  if (last->is_direct() && (last->flow == Flow::jump || last.after_call == AfterCall::is_local)) {
    add_edge(block, last.destination(), taken);
  } else if (const auto known = targets_.find(blocks_[block].end - 1); known != targets_.end()) {
    for (const JumpTarget& each : known->second.list) {
      const size_t edge = edges_.size();
      add_edge(block, each.target, table, each.is_guess);
      if (edge < edges_.size()) edges_[edge].is_to_label = each.is_label;
    }
  }
}

void Graph::make_blocks() {
  blocks_.clear();
  for (uint32_t index = 0; index < nodes_.size(); ++index) {
    if (nodes_[index].is_leader) blocks_.push_back({index, index});
    nodes_[index].block = blocks_.size() - 1;
    ++blocks_.back().end;
  }
  const uint32_t count = blocks_.size();
  blocks_.push_back({});
  edges_.clear();
  exits_.clear();
  for (uint32_t block = 0; block < count; ++block) {
    add_edges(block);
    blocks_[block + 1].first_out = edges_.size();
  }

  // A counting sort by destination, filled from the back, which puts the weak edges last.
  for (const Edge& edge : edges_) ++blocks_[edge.to].first_in;
  for (uint32_t block = 1; block <= count; ++block)
    blocks_[block].first_in += blocks_[block - 1].first_in;
  edges_in_.resize(edges_.size());
  for (const bool weak : {true, false}) {
    for (uint32_t index = edges_.size(); index-- > 0;) {
      if (edges_[index].is_weak() == weak) edges_in_[--blocks_[edges_[index].to].first_in] = index;
    }
  }
}

// Marks the blocks that are reachable, and returns which edges order them. A call's weak edge does
// only if nothing else reaches its destination. Otherwise a call that does not return, or does not
// throw, could give a loop its first state, and that would keep itself up. The least likely come
// last: those to a landing pad, and those along which the row changes.
std::vector<bool> Graph::find_ordering_edges() {
  std::vector<bool> orders(edges_.size(), true);
  llvm::SmallVector<uint32_t, 64> stack{0};
  llvm::SmallVector<uint32_t, 16> deferred;
  llvm::SmallVector<uint32_t, 16> doubted;
  blocks_[0].rank = kReached;
  const auto take = [&](const Edge& edge) {
    if (blocks_[edge.to].rank == kReached) return false;
    blocks_[edge.to].rank = kReached;
    blocks_[edge.to].parent = edge.from;
    stack.push_back(edge.to);
    return true;
  };
  for (size_t next_deferred = 0, next_doubted = 0;
       !stack.empty() || next_deferred < deferred.size() || next_doubted < doubted.size();) {
    if (stack.empty()) {
      const uint32_t index =
          next_deferred < deferred.size() ? deferred[next_deferred++] : doubted[next_doubted++];
      orders[index] = take(edges_[index]);
      continue;
    }
    for (const Edge& edge : edges_out(stack.pop_back_val())) {
      const bool has_rivals = edges_in(edge.to).size() > 1;
      if (edge.is_weak() && edge.kind != Edge::Kind::table && has_rivals) {
        const bool is_doubted = edge.kind == Edge::Kind::landing_pad ||
                                last_of(edge.from).after_call != AfterCall::returns;
        (is_doubted ? doubted : deferred).push_back(&edge - edges_.data());
      } else {
        take(edge);
      }
    }
  }
  return orders;
}

void Graph::sort_blocks() {
  const std::vector<bool> orders = find_ordering_edges();
  // Successors are visited last to first, so that the fall-through comes first in the result.
  order_.clear();
  llvm::SmallVector<std::pair<uint32_t, uint32_t>, 64> path{{0, blocks_[1].first_out}};
  blocks_[0].rank = 0;
  while (!path.empty()) {
    auto& [block, edge] = path.back();
    if (edge == blocks_[block].first_out) {
      order_.push_back(path.pop_back_val().first);
    } else if (const uint32_t to = edges_[--edge].to;
               orders[edge] && blocks_[to].rank == kReached) {
      blocks_[to].rank = 0;
      path.emplace_back(to, blocks_[to + 1].first_out);
    }
  }
  std::ranges::reverse(order_);
  for (uint32_t rank = 0; rank < order_.size(); ++rank) blocks_[order_[rank]].rank = rank;
}

std::vector<bool> blocks_reached_by(const Graph& graph, FunctionRef<bool(const Edge&)> may_take) {
  std::vector<bool> reached(graph.block_count());
  for (std::vector<uint32_t> pending{0}; !pending.empty();) {
    const uint32_t block = pending.back();
    pending.pop_back();
    if (reached[block]) continue;
    reached[block] = true;
    for (const Edge& edge : graph.edges_out(block)) {
      if (!edge.is_ignored && may_take(edge)) pending.push_back(edge.to);
    }
  }
  return reached;
}

std::vector<bool> blocks_leading_to(const Graph& graph, std::vector<uint32_t> goals,
                                    FunctionRef<bool(const Edge&)> may_take) {
  std::vector<bool> leads(graph.block_count());
  while (!goals.empty()) {
    const uint32_t block = goals.back();
    goals.pop_back();
    if (leads[block]) continue;
    leads[block] = true;
    for (const uint32_t index : graph.edges_in(block)) {
      const Edge& edge = graph.edges()[index];
      if (!edge.is_ignored && (!may_take || may_take(edge))) goals.push_back(edge.from);
    }
  }
  return leads;
}

}  // namespace unspool
