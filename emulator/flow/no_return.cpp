// Withdrawing the guess that a call returns.
//
// Where no FDE says where a function ends, a call that does not return seems to run on into
// whatever is next. Data that the code loads shows that, and so does a frame that makes no sense.
// A cut call is never restored, so the number of calls bounds how often this happens. If a call is
// cut by mistake, the code after it stays unreached, and is neither proved nor repaired.
#include "emulator/flow/no_return.h"

namespace unspool {
namespace {

using Kind = Value::Kind;
using AfterCall = Node::AfterCall;

constexpr uint64_t kFunctionAlignment = 16;
constexpr uint64_t kLongestAlignment = 64;

// `data` is sorted.
bool precedes_data(const Image& image, const Node& call, std::span<const Range> data) {
  const auto next = std::ranges::lower_bound(data, call.end(), {}, &Range::begin);
  return next != data.end() && next->begin - call.end() <= kFunctionAlignment &&
         image.is_padding({call.end(), next->begin});
}

// Compilers align only what is jumped to, or starts a function.
bool precedes_unused_alignment(const Workspace& work, const Node& call) {
  if (call.callee == nullptr || call.callee->pops || call.after_call != AfterCall::returns)
    return false;
  const Address next = work.image.past_padding(call.end(), call.end() + kLongestAlignment);
  const uint32_t node = work.graph.node_at(next);
  return next - call.end() > work.image.arch.instruction_alignment &&
         next % kFunctionAlignment == 0 && node != kNoIndex && !work.graph.nodes()[node].is_leader;
}

// The last call on the way to `block` that is not known to return, and that `is_suspect`.
const Node* last_doubtful_call(const Graph& graph, uint32_t block, bool looks_in_parents,
                               FunctionRef<bool(const Node&)> is_suspect) {
  for (; block != kNoIndex; block = graph.block(block).parent) {
    for (const Node& node : graph.nodes_of(block) | std::views::reverse) {
      if (node.calls_out() && !node.callee->pops && is_suspect(node)) return &node;
    }
    if (!looks_in_parents) break;
  }
  return nullptr;
}

// If the block's end makes no sense, the call that most likely ran on into it. Otherwise null.
const Node* call_to_blame(const Workspace& work, uint32_t block) {
  const Graph& graph = work.graph;
  const Image& image = work.image;
  const State& state = work.solver.state_after(block);
  const Node& last = graph.last_of(block);

  // Only a function's first instructions save the link register or return through it.
  for (const Slot& slot : state.slots()) {
    if (slot.contents.is(Kind::stale_link)) return &graph.nodes()[slot.contents.id()];
  }
  if (last.is_indirect_exit() && state[last->target].is(Kind::stale_link))
    return &graph.nodes()[state[last->target].id()];

  // Without a link register, the return of the next function pops what was on top at our call.
  const bool returns_elsewhere = last->flow == Flow::ret && !image.arch.link_register &&
                                 state[last->target] == Value::overwritten() &&
                                 state[kSp].is(Kind::stack) && state[kSp].offset() < 0;
  if (returns_elsewhere) {
    return last_doubtful_call(graph, block, true, [&](const Node& call) {
      const Address next = image.past_padding(call.end(), call.end() + kLongestAlignment);
      return next > call.end() && next % image.arch.stack_alignment == 0;
    });
  }
  if (last->flow != Flow::undecodable) return nullptr;
  return last_doubtful_call(graph, block, false, [](const Node& /*call*/) { return true; });
}

// A path that cannot happen may also run into a literal pool without any call.
bool stop_at_data(Workspace& work) {
  bool found = false;
  for (const Range range : work.transfer.data_in_code) {
    const uint32_t node = work.graph.node_at(range.begin);
    if (node == kNoIndex || node == 0 || !work.solver.reached(work.graph.nodes()[node].block))
      continue;
    found |= work.guidance.data_starts.insert(range.begin).second;
  }
  return found;
}

}  // namespace

bool cut_impossible_returns(Workspace& work) {
  llvm::DenseSet<Address>& cut = work.guidance.cut_calls;
  const size_t known = cut.size();
  cut.insert(work.solver.calls_that_return().begin(), work.solver.calls_that_return().end());
  std::vector<Range>& data = work.transfer.data_in_code;
  std::ranges::sort(data);
  const bool has_bounds = work.graph.home().is_exact();
  if (data.empty() && has_bounds) return cut.size() > known;

  for (const Node& node : work.graph.nodes()) {
    const bool may_stop = node->flow == Flow::call || node.after_call == AfterCall::guessed;
    if (!may_stop || node.after_call == AfterCall::cut || node.is_conditional()) continue;
    if (!work.solver.reached(node.block)) continue;
    if (precedes_data(work.image, node, data) ||
        (!has_bounds && precedes_unused_alignment(work, node)))
      cut.insert(node.address);
  }
  if (cut.size() > known || has_bounds) return cut.size() > known;
  if (work.image.arch.has_literal_pools && stop_at_data(work)) return true;

  for (const uint32_t block : work.graph.order()) {
    if (!work.solver.reached(block)) continue;
    const Node* blamed = call_to_blame(work, block);
    const bool is_new = blamed != nullptr && cut.insert(blamed->address).second;
    // A stale link register names its call. Other signs may only follow from the first.
    if (is_new && !work.image.arch.link_register) break;
  }
  return cut.size() > known;
}

}  // namespace unspool
