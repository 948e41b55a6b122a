#include <map>

#include "base/text.h"
#include "report/stacks/call_tree.h"
#include "report/stacks/labels.h"

namespace unspool {
namespace {

struct Line {
  CallTree::Function function;
  uint64_t own = 0;
  uint64_t total = 0;
  size_t open_calls = 0;  // on the way from the root to the node that is being visited
};

std::vector<Line> lines_of(const CallTree& tree) {
  std::map<std::pair<const char*, std::string_view>, Line> lines;
  std::vector<Line*> path;
  tree.for_each([&](const CallTree::Node& node, size_t depth) {
    for (; path.size() > depth; path.pop_back()) --path.back()->open_calls;
    const CallTree::Function& function = node.function;
    Line& line =
        lines.try_emplace({function.label.data(), function.module}, Line{function}).first->second;
    if (function.kind != CallTree::Kind::inlined) line.function.kind = function.kind;
    line.own += node.own;
    // A sample counts once, however deep the recursion.
    if (line.open_calls == 0) line.total += node.total;
    ++line.open_calls;
    path.push_back(&line);
  });
  const auto values = lines | std::views::values;
  return {values.begin(), values.end()};
}

}  // namespace

std::string as_top(const CallTree& tree, size_t most_rows) {
  std::vector<Line> lines = lines_of(tree);
  std::ranges::sort(lines, [](const Line& a, const Line& b) {
    return std::tie(b.own, b.total, a.function.label, a.function.module) <
           std::tie(a.own, a.total, b.function.label, b.function.module);
  });
  const auto share = [&](uint64_t periods) {
    return 100.0 * periods / std::max<uint64_t>(tree.total(), 1);
  };
  const std::span shown = std::span(lines).first(std::min(lines.size(), most_rows));
  const auto module_of = [](const Line& line) {
    return printable(file_name(line.function.module));
  };
  size_t module_width = std::string_view("module").size();
  for (const Line& line : shown) module_width = std::max(module_width, module_of(line).size());
  const size_t count_width =
      std::max(tree.unit().size(), std::to_string(tree.count_of(tree.total())).size());

  std::string text = fmt::format("{:>7} {:>7}  {:>{}}  {:{}}  function\n", "self", "total",
                                 tree.unit(), count_width, "module", module_width);
  for (const Line& line : shown) {
    text += fmt::format("{:6.2f}% {:6.2f}%  {:{}}  {:{}}  {}{}\n", share(line.own),
                        share(line.total), tree.count_of(line.own), count_width, module_of(line),
                        module_width, line.function.label,
                        line.function.kind == CallTree::Kind::inlined ? " (inlined)" : "");
  }
  uint64_t rest = 0;
  for (const Line& line : lines | std::views::drop(shown.size())) rest += line.own;
  if (lines.size() > shown.size()) {
    text += fmt::format("{:6.2f}% in {}; see --limit\n", share(rest),
                        counted(lines.size() - shown.size(), "more function"));
  }
  return text;
}

}  // namespace unspool
