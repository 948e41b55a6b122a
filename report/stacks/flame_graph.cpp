// The file holds the graph twice. A picture of its wider boxes serves viewers that run no script,
// such as an <img>. The whole tree is there as data, from which flame_graph.js draws what is in
// view.
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "base/text.h"
#include "report/stacks/call_tree.h"

namespace unspool {
namespace {

constexpr std::string_view kTemplate =
#include "report/stacks/flame_graph.svg.inc"
    ;
constexpr std::string_view kScript =
#include "report/stacks/flame_graph.js.inc"
    ;

// Of the picture, in pixels.
constexpr double kWidth = 1200;
constexpr double kNarrowest = 3;
constexpr double kLetterWidth = 7.3;
constexpr unsigned kRowHeight = 18;
constexpr unsigned kHeaderHeight = 32;
constexpr size_t kMostRows = 128;

std::string as_xml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(text, stream);
  // U+FFFE and U+FFFF are valid UTF-8, but not valid XML.
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (size_t at = 0; (at = escaped.find(forbidden, at)) != std::string::npos;)
      escaped[at + 2] = '\xbd';
  }
  return escaped;
}

class Drawing {
 public:
  explicit Drawing(const CallTree& tree) : tree_(tree) {
    add({{"all"}, 0, tree.total()}, 0);
    tree.for_each([&](const CallTree::Node& node, size_t depth) { add(node, depth + 1); });
  }

  std::string names;  // one a line
  std::string nodes;  // for each: its depth, its name's line, its kind and its own count
  std::string picture;
  size_t rows = 1;

 private:
  void add(const CallTree::Node& node, size_t depth) {
    const std::string_view label = node.function.label;
    const auto [name, is_new] = lines_.try_emplace(label.data(), lines_.size());
    if (is_new) names += as_xml(label) + '\n';
    const unsigned kind = std::to_underlying(node.function.kind);
    nodes += fmt::format("{}{},{},{},{}", depth == 0 ? "" : ",", depth, name->second, kind,
                         tree_.count_of(node.own));

    const double scale = kWidth / static_cast<double>(std::max<uint64_t>(tree_.total(), 1));
    const double left = scale * static_cast<double>(before_);
    const double width = scale * static_cast<double>(node.total);
    before_ += node.own;
    if (width < kNarrowest || depth >= kMostRows) return;
    rows = std::max(rows, depth + 1);
    const size_t top = kHeaderHeight + depth * kRowHeight;
    picture += fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" class="k{}"/>)",
                           left, top, width - 1, kRowHeight - 1, kind);
    constexpr size_t kFewestLetters = 4;
    const auto letters = static_cast<size_t>(width / kLetterWidth);
    if (letters < kFewestLetters) return;
    const std::string text =
        label.size() < letters ? std::string(label) : printable(label.substr(0, letters - 2)) + "…";
    picture +=
        fmt::format("<text x=\"{:.1f}\" y=\"{}\">{}</text>\n", left + 3, top + 13, as_xml(text));
  }

  const CallTree& tree_;
  llvm::DenseMap<const char*, size_t> lines_;
  uint64_t before_ = 0;  // the periods to the left of the next node
};

}  // namespace

std::string as_flame_graph(const CallTree& tree, std::string_view title) {
  Drawing drawing(tree);
  const std::string heading =
      as_xml(printable(fmt::format("{}: {}", title, counted(tree.samples(), "sample"))));
  const llvm::StringMap<std::string> fields{
      {"height", std::to_string(kHeaderHeight + drawing.rows * kRowHeight)},
      {"heading", heading},
      {"unit", std::string(tree.unit())},
      {"names", std::move(drawing.names)},
      {"nodes", std::move(drawing.nodes)},
      {"picture", std::move(drawing.picture)},
      {"script", std::string(kScript)}};
  // The template's parts alternate between its own text and the name of a field.
  std::string page;
  bool is_field = false;
  for (const llvm::StringRef part : llvm::split(kTemplate, "%%")) {
    page += is_field ? fields.at(part) : part.str();
    is_field = !is_field;
  }
  return page;
}

}  // namespace unspool
