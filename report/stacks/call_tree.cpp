#include "report/stacks/call_tree.h"

#include "base/text.h"
#include "report/stacks/labels.h"

namespace unspool {

// Equal labels are then one pointer.
std::string_view CallTree::intern(std::string label) {
  std::ranges::replace(label, ';', ':');
  return labels_.try_emplace(label).first->getKey();
}

CallTree::Functions CallTree::functions_of(const Frame& frame, bool is_kernel) {
  const Place& place = frame.known_place();
  Kind kind = is_kernel ? Kind::kernel : Kind::native;
  if (frame.kind == FrameKind::interpreted || frame.kind == FrameKind::compiled)
    kind = Kind::managed;
  if (frame.kind == FrameKind::signal || frame.kind == FrameKind::boundary) kind = Kind::other;
  const std::string_view module = modules_.try_emplace(place.module).first->getKey();
  Functions functions{{intern(label_of(frame)), module, kind}};
  for (const InlinedCall& call : place.inlined | std::views::reverse)
    functions.push_back({intern(label_of(call)), module, Kind::inlined});
  return functions;
}

void CallTree::descend(const Function& function) {
  const size_t depth = depth_++;
  const char* label = function.label.data();
  // A sample mostly shares its outer frames with the one before.
  if (depth < path_.size() && nodes_[path_[depth]].function.label.data() == label) return;
  path_.resize(depth);
  const uint32_t parent = depth == 0 ? 0 : path_.back();
  const auto [found, is_new] = children_.try_emplace({parent, label}, nodes_.size());
  if (is_new) nodes_.push_back({function, parent});
  path_.push_back(found->second);
}

void CallTree::descend(const Frame& frame, bool is_kernel) {
  Functions passing;
  Functions& functions = is_labelled_by_place(frame) ? by_place_[frame.place] : passing;
  if (functions.empty()) functions = functions_of(frame, is_kernel);
  for (const Function& function : functions) descend(function);
}

void CallTree::add(const Stack& stack) {
  depth_ = 0;
  const auto group = [&](std::string_view name, uint32_t id) {
    descend({intern(name.empty() ? std::to_string(id) : printable(name))});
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
    descend({intern(std::string(label_of_empty(stack)))});

  const uint64_t period = std::max<uint64_t>(stack.period, 1);
  if (samples_ > 0 && period != period_) periods_are_equal_ = false;
  if (stack.event != nullptr && stack.event->counts_nanoseconds) period_unit_ = "ns";
  ++samples_;
  period_ = period;
  nodes_[0].total += period;
  for (const uint32_t id : std::span(path_).first(depth_)) nodes_[id].total += period;
  nodes_[path_[depth_ - 1]].own += period;
}

void CallTree::for_each(FunctionRef<void(const Node&, size_t)> visit) const {
  std::vector<uint32_t> order;
  for (uint32_t id = 1; id < nodes_.size(); ++id) order.push_back(id);
  std::ranges::sort(order, {}, [&](uint32_t id) {
    return std::tie(nodes_[id].parent, nodes_[id].function.label);
  });
  std::vector<std::span<const uint32_t>> callees(nodes_.size());
  for (const uint32_t& id : order) {
    auto& siblings = callees[nodes_[id].parent];
    siblings = {siblings.empty() ? &id : siblings.data(), siblings.size() + 1};
  }
  for (std::vector path{callees[0]}; !path.empty();) {
    if (path.back().empty()) {
      path.pop_back();
      continue;
    }
    const uint32_t id = path.back().front();
    path.back() = path.back().subspan(1);
    visit(nodes_[id], path.size() - 1);
    path.push_back(callees[id]);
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
