// `wrong` needs certainty.
#include "emulator/check/doubts.h"

namespace unspool {

void downgrade(std::vector<Finding>& findings, Cause cause) {
  for (Finding& finding : findings) {
    if (finding.is_wrong_rule()) finding.cause = cause;
  }
}

// Until it switches, a function loads another context's registers on purpose. But SP is also lost
// where a loop of probes ends by taking what is left. That is no switch, so the CFA still counts.
void doubt_switches(FixedPoint& fixed_point, std::vector<Finding>& findings) {
  const auto may_switch = [](const Effect& effect) {
    using enum Effect::Op;
    const bool adjusts = effect.op == subtract || effect.op == add_vectors || effect.op == add;
    return effect.to == kSp && (!adjusts || effect.a != kSp);
  };
  const auto takes_rest = [](const Effect& effect) {
    return effect.to == kSp && effect.op == Effect::Op::subtract;
  };
  const auto has = [&](const auto& is_sought) {
    return std::ranges::any_of(fixed_point.graph().nodes(), [&](const Node& node) {
      return std::ranges::any_of(node->effects, is_sought);
    });
  };
  const auto is_lost = [&](uint32_t block) {
    return fixed_point.solver().state_after(block)[kSp].is(Value::Kind::foreign);
  };
  const bool only_lost_count = has(takes_rest) && !has(may_switch) &&
                               std::ranges::all_of(fixed_point.endings().switches, is_lost);
  for (Finding& finding : findings) {
    if (finding.is_wrong_rule() && (!only_lost_count || finding.reg != kCfa))
      finding.cause = Cause::stack_switch;
  }
}

// A program whose return goes astray crashes. More likely a callee has done something that
// we do not know, and then no state after a call is certain, unless a good return vouches for it.
void doubt_callees(const FixedPoint& fixed_point, std::vector<Finding>& findings) {
  const Graph& graph = fixed_point.graph();
  const std::vector<bool> returns = blocks_leading_to(graph, fixed_point.endings().balanced);
  std::vector<bool> follows_call(graph.nodes().size());
  for (const uint32_t block : graph.order()) {
    bool has_called = std::ranges::any_of(graph.edges_in(block), [&](uint32_t index) {
      const Edge& edge = graph.edges()[index];
      const uint32_t last = graph.block(edge.from).end - 1;
      // It is the unwinder, not the callee, that sets SP for a landing pad.
      return follows_call[last] ||
             (graph.nodes()[last].is_ordinary_call() && edge.kind != Edge::Kind::landing_pad);
    });
    for (uint32_t index = graph.block(block).first; index < graph.block(block).end; ++index) {
      follows_call[index] = has_called;
      has_called |= graph.nodes()[index].is_ordinary_call();
    }
  }
  std::vector<Finding> doubtful;
  for (Finding& finding : findings) {
    if (!finding.is_wrong_rule()) continue;
    for (uint32_t index = graph.node_at(finding.range.begin);
         index < graph.nodes().size() && finding.range.contains(graph.nodes()[index].address);
         ++index) {
      const Node& node = graph.nodes()[index];
      if (!follows_call[index] || returns[node.block]) continue;
      if (node.address == finding.range.begin) {
        finding.cause = Cause::callee_pops;
      } else {
        doubtful.push_back({{node.address, finding.range.end}, Cause::callee_pops, node.mode});
        finding.range.end = node.address;
      }
      break;
    }
  }
  findings.insert(findings.end(), doubtful.begin(), doubtful.end());
}

namespace {

// A compiler aims the paths that cannot happen at one trap, and gives that no row of its own.
void doubt_jumps_to_traps(Graph& graph) {
  for (uint32_t index = 0; index < graph.edges().size(); ++index) {
    Edge& edge = graph.edge(index);
    const Node& jump = graph.last_of(edge.from);
    const bool is_choice =
        edge.kind == Edge::Kind::table || (edge.kind == Edge::Kind::taken && jump.is_conditional());
    edge.is_guess |= is_choice && graph.nodes_of(edge.to).front()->flow == Flow::trap &&
                     &graph.region_of_block(edge.from) == &graph.region_of_block(edge.to);
  }
}

// Or it leaves such a path without an end, so that it falls into whatever comes next. In a cold
// part that may be code which cleans up after an exception, and never returns.
void doubt_falls_into_cleanup(FixedPoint& fixed_point) {
  Graph& graph = fixed_point.work().graph;
  if (std::ranges::none_of(graph.nodes(), &Node::has_landing_pad)) return;
  const auto is_fall = [&](const Edge& edge) {
    return edge.kind == Edge::Kind::next && !graph.last_of(edge.from).is_conditional() &&
           graph.edges_in(edge.to).size() > 1;
  };
  const std::vector<bool> is_usual = blocks_reached_by(
      graph, [](const Edge& edge) { return edge.kind != Edge::Kind::landing_pad; });
  const std::vector<bool> returns = blocks_leading_to(graph, fixed_point.endings().balanced);
  for (uint32_t index = 0; index < graph.edges().size(); ++index) {
    Edge& fall = graph.edge(index);
    if (!is_fall(fall) || !is_usual[fall.from] || returns[fall.to]) continue;
    fall.is_guess |= std::ranges::all_of(graph.edges_in(fall.to), [&](uint32_t other) {
      const Edge& edge = graph.edges()[other];
      return other == index || edge.kind == Edge::Kind::landing_pad || !is_usual[edge.from];
    });
  }
}

}  // namespace

// A path through a guess never makes a row wrong, unless a return vouches for it: that fixes SP all
// the way back, however control got there.
void doubt_guesses(FixedPoint& fixed_point, bool is_sound, std::vector<Finding>& findings,
                   FunctionRef<std::vector<Finding>()> compare) {
  if (!has_wrong_rule(findings)) return;
  doubt_jumps_to_traps(fixed_point.work().graph);
  doubt_falls_into_cleanup(fixed_point);
  if (!fixed_point.has_guesses()) return;
  const Graph& graph = fixed_point.graph();
  std::vector<bool> is_vouched_for(graph.block_count());
  if (is_sound && fixed_point.solver().disagreements().empty())
    is_vouched_for = blocks_leading_to(graph, fixed_point.endings().balanced);
  fixed_point.withdraw_guesses();
  std::vector<Finding> certain = compare();
  for (Finding& finding : findings) {
    if (!finding.is_wrong_rule()) continue;
    const uint32_t block = graph.nodes()[graph.node_at(finding.range.begin)].block;
    if (fixed_point.solver().reached(block)) continue;
    const bool is_about_stack = finding.reg == kCfa || finding.reg == kPc;
    if (!is_vouched_for[block] || !is_about_stack) finding.cause = Cause::guessed_path;
    certain.push_back(finding);
  }
  if (has_wrong_rule(certain)) {
    findings = std::move(certain);
  } else {
    downgrade(findings, Cause::guessed_path);
  }
}

}  // namespace unspool
