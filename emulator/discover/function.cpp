// Reading a function's extent, its callees and its plausibility from its fixed point.
#include "emulator/discover/function.h"

namespace unspool {
namespace {

template <class T>
void sort_unique(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

// Real code may jump past a prefix, but not into an instruction that does anything to the frame.
bool overlaps_another(const Graph& graph, const Node& node) {
  if (node->effects.empty()) return false;
  for (Address inside = node.address + 1; inside < node.end(); ++inside) {
    if (graph.node_at(inside) != kNoIndex) return true;
  }
  return false;
}

}  // namespace

FunctionAnalyser::FunctionAnalyser(const Image& image)
    : image_(image),
      decoder_(image.arch),
      rows_(image.extents),
      fixed_point_(image, decoder_, rows_) {}

void FunctionAnalyser::add_calls(Function& function) {
  // A large program has millions of calls, to far fewer callees. What has to be tried first may yet
  // be thrown away, so its calls do not count as reported.
  const bool is_final = function.root.basis == Root::Basis::entry;
  for (const Node& node : fixed_point_.graph().nodes()) {
    if (!node.calls_out() || !fixed_point_.solver().reached(node.block)) continue;
    // A shared prologue does not start from the usual state.
    if (node.callee->is_inlined && image_.arch.link_register) continue;
    const std::optional<CodeAddress> callee =
        node->is_direct() ? node.destination() : node.callee->code;
    if (callee && (!is_final || reported_calls_.insert(callee->address).second))
      function.calls.push_back(*callee);
  }
}

void FunctionAnalyser::describe(Function& function) {
  constexpr uint64_t kLongestUsualPadding = 64;
  const Workspace& work = fixed_point_.work();
  function.is_bounded = work.graph.home().is_exact();
  function.returns = fixed_point_.endings().balanced > 0;
  function.tail_calls = fixed_point_.endings().tail_calls;
  function.doubted_targets.assign(work.guidance.barred_targets.begin(),
                                  work.guidance.barred_targets.end());
  function.data = work.transfer.data_in_code;
  function.code_pointers = work.transfer.code_pointers;
  sort_unique(function.data);
  sort_unique(function.code_pointers);
  if (!fixed_point_.is_complete()) return;

  const std::vector<Range> reached = work.reached();
  function.reached.assign(reached.begin(), reached.end());
  const Address end = reached.back().end;
  function.padding = {end, image_.past_padding(end, end + kLongestUsualPadding)};
  add_calls(function);
}

bool FunctionAnalyser::is_plausible() {
  const Endings& endings = fixed_point_.endings();
  const Graph& graph = fixed_point_.graph();
  const Solver& solver = fixed_point_.solver();
  const Arch& arch = image_.arch;
  if (!fixed_point_.adds_up() || endings.breaks_abi) return false;
  bool saves_link = false;
  bool has_moved_sp = false;
  for (const Node& node : graph.nodes()) {
    if (!solver.reached(node.block)) continue;
    const bool calls_nowhere = node->flow == Flow::call && node->is_direct() &&
                               !image_.is_code(node.destination().address);
    // A cold part makes calls from its parent's frame, where a function would align the stack
    // first.
    const bool calls_unaligned = node.calls_out() && node.block == 0 && !node.callee->pops &&
                                 !arch.link_register && !has_moved_sp;
    if (node->is_exotic || calls_nowhere || calls_unaligned || overlaps_another(graph, node))
      return false;
    has_moved_sp |= node.moves_sp();
    saves_link |= arch.link_register && solver.state_after(node.block).has_saved_return_address();
  }
  // A leftover veneer jumps into the middle of a frame, as no function does.
  for (const CodeAddress callee : endings.tail_calls) {
    const Region region = image_.region_at(callee.address);
    if (!region.is_exact() || region.range.begin == callee.address) continue;
    const RangedRow* stated = rows_.at(callee.address);
    if (stated != nullptr && !arch.is_entry_row(stated->row)) return false;
  }
  return endings.balanced > 0 || saves_link;
}

}  // namespace unspool
