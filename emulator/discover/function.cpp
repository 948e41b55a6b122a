// Reading a function's extent, its callees and its plausibility from its fixed point.
#include "emulator/discover/function.h"

namespace unspool {
namespace {

template <class T>
List<T> sorted_set(std::vector<T> items) {
  std::ranges::sort(items);
  return List<T>(items.begin(), std::ranges::unique(items).begin());
}

// Real code may jump past a prefix, but not into an instruction that does anything to the frame.
bool overlaps_another(const Graph& graph, const Node& node) {
  if (node->effects.empty()) return false;
  for (Address inside = node.address + 1; inside < node.end(); ++inside) {
    if (graph.node_at(inside) != kNoIndex) return true;
  }
  return false;
}

class AddressesAtCalls final : public Observer {
 public:
  AddressesAtCalls(const Image& image, Function& function) : image_(image), function_(function) {}
  void before(const Node& /*node*/, State& /*state*/) override {}
  void during_call(const Node& call, State& state) override {
    if (!call->is_direct()) return;
    for (const Register reg : image_.arch.callee_saved) {
      if (!state[reg].is(Value::Kind::address)) continue;
      function_.passes.push_back(
          {call.destination().address, {reg, image_.address_at(state[reg].offset())}});
    }
  }

 private:
  const Image& image_;
  Function& function_;
};

}  // namespace

FunctionAnalyser::FunctionAnalyser(const Image& image)
    : image_(image),
      decoder_(image.program),
      rows_(image.extents),
      fixed_point_(image, decoder_, rows_) {}

void FunctionAnalyser::add_calls(Function& function) {
  const std::vector<Node>& nodes = fixed_point_.graph().nodes();
  std::vector<Address> callees;
  for (const Node& node : nodes) {
    if (!node.calls_out() || !fixed_point_.solver().reached(node.block)) continue;
    const std::optional<CodeAddress> callee =
        node->is_direct() ? node.destination() : node.callee->code;
    if (const Register link = unusual_link(image_.arch, node); link != kNoRegister)
      function.calls_through.insert(link);
    if (!callee) continue;
    if (node.callee->code) callees.push_back(node.callee->code->address);
    const Node* next = &node == &nodes.back() ? nullptr : &node + 1;
    function.new_calls.push_back(
        {*callee, unusual_link(image_.arch, node),
         next != nullptr && next->address == node.end() && (*next)->flow == Flow::ret});
  }
  function.callees = sorted_set(std::move(callees));
}

RegisterSet FunctionAnalyser::incoming_destinations() {
  const Graph& graph = fixed_point_.graph();
  RegisterSet sources;
  for (const uint32_t block : fixed_point_.endings().balanced) {
    const Register source = register_jumped_through(image_.arch, graph.last_of(block));
    if (source != kNoRegister) sources.insert(source);
  }
  if (sources.empty()) return sources;
  for (const Node& node : graph.nodes()) sources = sources - written_by(node);
  return sources;
}

// The sign of a base is a call that only gets the PC. Compilers pass none to a callee.
void FunctionAnalyser::add_passed_addresses(Function& function) {
  if (std::ranges::count(fixed_point_.graph().nodes(), Node::AfterCall::is_local,
                         &Node::after_call) == 0)
    return;
  AddressesAtCalls observer(image_, function);
  fixed_point_.solver().replay(observer);
}

bool FunctionAnalyser::saves_link() {
  const Solver& solver = fixed_point_.solver();
  return image_.arch.link_register &&
         std::ranges::any_of(fixed_point_.graph().order(), [&](uint32_t block) {
           return solver.reached(block) && solver.state_after(block).has_saved_return_address();
         });
}

void FunctionAnalyser::summarise(Function& function) {
  const Workspace& work = fixed_point_.work();
  const Endings& endings = fixed_point_.endings();
  const RegisterSet callee_saved = image_.callee_saved_at(function.root.start.address);
  function.saves = work.transfer.saves;
  function.reads_callee_saved = work.transfer.uses_callee_saved;
  function.passes_changed = endings.changed_at_tail_calls & callee_saved;
  RegisterSet destroyed = endings.changed;
  for (const Finding& finding : function.findings) {
    if (!finding.is_about_unsaved_register()) continue;
    // A path that never returns restores nothing.
    if (!function.saves.contains(finding.reg)) function.unkept.insert(finding.reg);
    if (!function.saves.contains(finding.reg) && finding.is_wrong_rule())
      destroyed.insert(finding.reg);
  }
  function.unkept = (function.unkept | endings.changed | endings.unknown) & callee_saved;
  function.destroys_registers = !(destroyed & callee_saved).empty();
  function.restores_registers = !function.destroys_registers && !function.reads_callee_saved &&
                                !endings.balanced.empty() &&
                                !(work.transfer.restores & callee_saved).empty();
  if (callee_saved.empty() || function.is_contradicted || !endings.switches.empty()) return;
  function.summary = work.transfer.frame_use;
  function.summary.changes = endings.changed & callee_saved;
  function.summary.rests_on_guess = fixed_point_.has_guesses();
  function.summary.pops = endings.pops.value_or(0);
  if (function.summary.keeps_abi()) function.summary = {};
}

void FunctionAnalyser::describe(Function& function) {
  constexpr uint64_t kLongestUsualPadding = 64;
  const Workspace& work = fixed_point_.work();
  function.is_bounded = work.graph.home().is_exact();
  const Endings& endings = fixed_point_.endings();
  function.returns = !endings.balanced.empty() || !endings.rejoins.empty();
  function.is_contradicted =
      !endings.unbalanced.empty() && !endings.pops && !fixed_point_.adds_up_where_known();
  function.tail_calls.assign(endings.tail_calls.begin(), endings.tail_calls.end());
  function.rises_above_entry = endings.rises_above_entry;
  std::vector<Address> doubted;
  for (const Exit& exit : work.graph.exits()) {
    const Address target = exit.target.address;
    if (exit.kind == Edge::Kind::next || !work.guidance.barred_targets.contains(target)) continue;
    doubted.push_back(target);
    const bool is_sure = exit.kind == Edge::Kind::taken &&
                         !work.graph.last_of(exit.block).is_conditional() &&
                         target != work.graph.region_of_block(exit.block).range.end;
    if (is_sure && fixed_point_.is_complete() && work.solver.reached(exit.block) &&
        !work.solver.state_after(exit.block).is_like_entry(image_.arch))
      function.framed_jumps.push_back(target);
  }
  function.doubted_targets = sorted_set(std::move(doubted));
  function.data = sorted_set(work.transfer.data_in_code);
  function.code_pointers = sorted_set(work.transfer.code_pointers);
  if (!fixed_point_.is_complete()) return;

  const std::vector<Range> reached = work.reached();
  function.reached.assign(reached.begin(), reached.end());
  const Address end = reached.back().end;
  function.padding = {end, image_.past_padding(end, end + kLongestUsualPadding)};
  add_calls(function);
  summarise(function);
  if (!function.is_bounded) {
    function.leaves_through = incoming_destinations();
    add_passed_addresses(function);
  }
  function.uses_return_address = endings.uses_return_address;
  function.is_entry_known = endings.uses_return_address || endings.jumps_to_import ||
                            (!function.is_bounded && saves_link());
}

bool FunctionAnalyser::calls_into_function(const Node& node) {
  if (!node.calls_out() || !node->is_direct() || node.callee->is_stub ||
      !image_.arch.has_literal_pools)
    return false;
  const Address target = node.destination().address;
  const Region region = image_.region_at(target);
  return region.is_exact() && region.range.begin != target && !image_.is_function_start(target);
}

bool FunctionAnalyser::looks_like_code() {
  const Graph& graph = fixed_point_.graph();
  return fixed_point_.adds_up_where_known() &&
         std::ranges::none_of(graph.nodes(), [&](const Node& node) {
           if (!fixed_point_.solver().reached(node.block)) return false;
           const bool calls_nowhere = node->flow == Flow::call && node->is_direct() &&
                                      !image_.is_code(node.destination().address);
           return node->is_exotic || calls_nowhere || calls_into_function(node) ||
                  overlaps_another(graph, node);
         });
}

bool FunctionAnalyser::is_plausible() {
  const Endings& endings = fixed_point_.endings();
  const Arch& arch = image_.arch;
  const std::vector<Node>& nodes = fixed_point_.graph().nodes();
  // A helper that is called through a table may have a convention of its own. If it has no frame,
  // it cannot be the rest of a function that had one.
  const bool may_be_helper = std::ranges::all_of(
      nodes, [](const Node& node) { return node->flow == Flow::ret || !node.moves_sp(); });
  if (endings.breaks_abi && !may_be_helper && image_.follows_c_abi(nodes[0].address)) return false;
  if (endings.rises_above_entry) return false;
  // A cold part makes calls from its parent's frame, where a function would align the stack first.
  for (const Node& node : fixed_point_.graph().nodes_of(0)) {
    if (arch.link_register || node.moves_sp()) break;
    if (node.calls_out() && !node.callee->pops) return false;
  }
  // A leftover veneer jumps into the middle of a frame, as no function does.
  for (const CodeAddress callee : endings.tail_calls) {
    const Region region = image_.region_at(callee.address);
    if (!region.is_exact() || region.range.begin == callee.address) continue;
    const RangedRow* stated = rows_.at(callee.address);
    if (stated != nullptr && !arch.is_entry_row(stated->row)) return false;
  }
  return !endings.balanced.empty() || saves_link();
}

}  // namespace unspool
