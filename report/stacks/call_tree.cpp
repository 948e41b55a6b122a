#include "report/stacks/call_tree.h"

#include "base/text.h"
#include "report/stacks/labels.h"

namespace unspool {

// Equal labels are then one pointer.
const CallTree::Function* CallTree::intern(std::string label, std::string_view module, Kind kind) {
  std::ranges::replace(label, ';', ':');
  const Function function{labels_.try_emplace(label).first->getKey(),
                          modules_.try_emplace(module).first->getKey(), kind};
  return &functions_.try_emplace({function.label.data(), function.module.data(), kind}, function)
              .first->second;
}

CallTree::Functions CallTree::functions_of(const Frame& frame, bool is_kernel) {
  const Place& place = frame.known_place();
  Kind kind = is_kernel ? Kind::kernel : Kind::native;
  if (frame.kind == FrameKind::interpreted || frame.kind == FrameKind::compiled)
    kind = Kind::managed;
  if (frame.kind == FrameKind::signal || frame.kind == FrameKind::boundary) kind = Kind::other;
  Functions functions{intern(label_of(frame), place.module, kind)};
  for (const InlinedCall& call : place.inlined | std::views::reverse)
    functions.push_back(intern(label_of(call), place.module, Kind::inlined));
  return functions;
}

uint32_t CallTree::callee_of(uint32_t caller, const Function* function) {
  const char* label = function->label.data();
  const uint32_t first = nodes_[caller].first_callee;
  const uint32_t added = nodes_.size();
  if (first == 0) {
    nodes_[caller].first_callee = added;
    nodes_.push_back({function});
    return added;
  }
  if (nodes_[first].function->label.data() == label) return first;
  const auto [found, is_new] = later_callees_.try_emplace({caller, label}, added);
  if (is_new) nodes_.push_back({function, 0, std::exchange(nodes_[first].next_sibling, added)});
  return found->second;
}

void CallTree::descend(const Function* function) {
  const size_t depth = depth_++;
  const char* label = function->label.data();
  // A sample mostly shares its outer frames with the one before.
  if (depth < path_.size() && path_[depth].second == label) return;
  path_.resize(depth);
  path_.emplace_back(callee_of(depth == 0 ? 0 : path_.back().first, function), label);
}

void CallTree::descend(const Frame& frame, bool is_kernel) {
  Functions passing;
  Functions& functions = is_labelled_by_place(frame) ? by_place_[frame.place] : passing;
  if (functions.empty()) functions = functions_of(frame, is_kernel);
  for (const Function* function : functions) descend(function);
}

void CallTree::add(const Stack& stack) {
  depth_ = 0;
  const auto group = [&](std::string_view name, uint32_t id) {
    descend(intern(name.empty() ? std::to_string(id) : printable(name)));
  };
  if (grouping_ != Grouping::none) group(stack.process_name, stack.pid);
  if (grouping_ == Grouping::thread) group(stack.thread_name, stack.tid);
  for (const Frame& frame : stack.frames | std::views::reverse) descend(frame, false);
  bool was_named = true;
  for (const Frame& frame : stack.kernel_frames | std::views::reverse) {
    // Without symbols, the kernel is one box and not a tower of them.
    const bool is_named = !frame.function().empty();
    if (is_named || was_named) descend(frame, true);
    was_named = is_named;
  }
  if (stack.frames.empty() && stack.kernel_frames.empty())
    descend(intern(std::string(label_of_empty(stack))));

  const uint64_t period = std::max<uint64_t>(stack.period, 1);
  if (samples_ > 0 && period != period_) periods_are_equal_ = false;
  if (stack.event != nullptr && stack.event->counts_nanoseconds) period_unit_ = "ns";
  ++samples_;
  period_ = period;
  total_ += period;
  nodes_[path_[depth_ - 1].first].own += period;
}

void CallTree::for_each(FunctionRef<void(const Node&, size_t)> visit) const {
  std::vector<uint64_t> totals(nodes_.size());
  for (size_t id = nodes_.size(); id-- > 0;) {
    totals[id] = nodes_[id].own;
    for (uint32_t callee = nodes_[id].first_callee; callee != 0;
         callee = nodes_[callee].next_sibling)
      totals[id] += totals[callee];
  }
  std::vector<std::pair<uint32_t, size_t>> waiting;  // nodes and their depths, the next one last
  const auto add_callees = [&](uint32_t id, size_t depth) {
    const size_t before = waiting.size();
    for (uint32_t callee = nodes_[id].first_callee; callee != 0;
         callee = nodes_[callee].next_sibling)
      waiting.emplace_back(callee, depth);
    std::ranges::sort(std::span(waiting).subspan(before), std::greater(),
                      [&](const auto& each) { return nodes_[each.first].function->label; });
  };
  for (add_callees(0, 0); !waiting.empty();) {
    const auto [id, depth] = waiting.back();
    waiting.pop_back();
    visit({*nodes_[id].function, nodes_[id].own, totals[id]}, depth);
    add_callees(id, depth + 1);
  }
}

void CallTree::write_folded(FunctionRef<void(std::string_view)> write) const {
  std::string line;
  std::vector<size_t> ends{0};
  for_each([&](const Node& node, size_t depth) {
    ends.resize(depth + 1);
    line.resize(ends.back());
    if (depth > 0) line += ';';
    line += node.function.label;
    ends.push_back(line.size());
    if (node.own > 0) write(line += fmt::format(" {}\n", count_of(node.own)));
  });
}

}  // namespace unspool
