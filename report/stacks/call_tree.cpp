#include "report/stacks/call_tree.h"

#include "report/stacks/listing.h"

namespace unspool {

const char* CallTree::label(const Frame& frame) {
  const auto intern = [&] {
    std::string text = label_of(frame);
    std::ranges::replace(text, ';', ':');
    return labels_.try_emplace(text).first->getKeyData();
  };
  const bool is_by_place = frame.place != nullptr && frame.managed_name.empty() &&
                           (frame.method != Method::runtime || !frame.place->function.empty());
  if (!is_by_place) return intern();
  const char*& known = place_labels_[frame.place];
  if (known == nullptr) known = intern();
  return known;
}

void CallTree::descend(size_t depth, const char* name, FrameKind kind) {
  // A sample mostly shares its outer frames with the one before.
  if (depth < path_.size() && nodes_[path_[depth]].label.data() == name) return;
  path_.resize(depth);
  const uint32_t parent = depth == 0 ? 0 : path_.back();
  const auto [found, is_new] = children_.try_emplace({parent, name}, nodes_.size());
  if (is_new) nodes_.push_back({name, kind, parent});
  path_.push_back(found->second);
}

void CallTree::add(const Stack& stack) {
  static constexpr const char* kKernel = "[kernel]";
  size_t depth = 0;
  for (const Frame& frame : stack.frames | std::views::reverse)
    descend(depth++, label(frame), frame.kind);
  if (depth == 0)
    descend(depth++, stack.end == UWT_NO_USER_STATE ? kKernel : label({}), FrameKind::native);
  const uint64_t period = std::max<uint64_t>(stack.period, 1);
  if (samples_++ > 0 && period != period_) periods_are_equal_ = false;
  period_ = period;
  nodes_[0].total += period;
  for (const uint32_t id : std::span(path_).first(depth)) nodes_[id].total += period;
  nodes_[path_[depth - 1]].own += period;
}

void CallTree::for_each(FunctionRef<void(const Node&, size_t)> visit) const {
  std::vector<uint32_t> order;
  for (uint32_t id = 1; id < nodes_.size(); ++id) order.push_back(id);
  std::ranges::sort(order, {},
                    [&](uint32_t id) { return std::tie(nodes_[id].parent, nodes_[id].label); });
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
    line += node.label;
    ends.push_back(line.size());
    if (node.own > 0) write(line += fmt::format(" {}\n", count_of(node.own)));
  });
}

}  // namespace unspool
