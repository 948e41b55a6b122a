#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "base/hash.h"
#include "base/text.h"
#include "report/stacks/call_tree.h"

namespace unspool {
namespace {

constexpr std::string_view kTemplate =
#include "report/stacks/flame_graph.svg.inc"
    ;

constexpr unsigned kRowHeight = 17;
constexpr unsigned kHeaderHeight = 54;

// What is narrower or deeper is left out, so that the file stays quick to open.
constexpr double kNarrowest = 0.0001;
constexpr size_t kDeepest = 2048;
constexpr size_t kMostBoxes = 100'000;

std::string as_xml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(printable(text), stream);
  // U+FFFE and U+FFFF are valid UTF-8, but not valid XML.
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (size_t at = 0; (at = escaped.find(forbidden, at)) != std::string::npos;)
      escaped[at + 2] = '\xbd';
  }
  return escaped;
}

// A hue for each kind of frame, and a shade for each name.
std::string colour_of(const CallTree::Node& node) {
  constexpr std::array kHues{14, 270, 190, 95, 225};
  const uint64_t hash = hash_bytes(bytes_of(node.label));
  return fmt::format("hsl({},80%,{}%)", kHues[std::to_underlying(node.kind)] + hash % 32,
                     62 + hash / 32 % 14);
}

}  // namespace

std::string as_flame_graph(const CallTree& tree, std::string_view title) {
  const auto share = [&](uint64_t samples) { return 100.0 * samples / tree.total(); };
  std::string boxes;
  size_t rows = 0;
  size_t count = 0;
  uint64_t start = 0;
  tree.for_each([&](const CallTree::Node& node, size_t depth) {
    const uint64_t first = std::exchange(start, start + node.own);
    const double narrowest = count < kMostBoxes ? kNarrowest : 100 * kNarrowest;
    if (share(node.total) < 100 * narrowest || depth >= kDeepest) return;
    ++count;
    rows = std::max(rows, depth + 1);
    // An inner <svg> clips its own label.
    boxes += fmt::format(
        R"(<svg x="{0:.4f}%" y="{1}" width="{2:.4f}%" height="{3}" data-first="{4}" data-count="{5}">)"
        R"(<title>{6} ({7}, {2:.2f}%)</title><rect width="100%" height="100%" fill="{8}"/>)"
        R"(<text x="3" y="12">{6}</text></svg>{9})",
        share(first), kHeaderHeight + depth * kRowHeight, share(node.total), kRowHeight - 1, first,
        node.total, as_xml(node.label), counted(tree.count_of(node.total), tree.counts_samples() ? "sample" : "event"), colour_of(node), '\n');
  });

  const std::array<std::string, 3> fields{
      std::to_string(kHeaderHeight + (rows + 1) * kRowHeight),
      as_xml(fmt::format("{}: {}", title, counted(tree.samples(), "sample"))), std::move(boxes)};
  std::string page;
  const auto* field = fields.begin();
  for (const llvm::StringRef part : llvm::split(kTemplate, "@FIELD@")) {
    page += part;
    if (field != fields.end()) page += *field++;
  }
  return page;
}

}  // namespace unspool
