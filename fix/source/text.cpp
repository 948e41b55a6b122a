#include "fix/source/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <span>
#include <utility>

namespace unspool {
namespace {

constexpr size_t kNewLine = SIZE_MAX;
constexpr size_t kContextLines = 3;

// Each with its line end.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

void sort_edits(std::vector<TextEdit>& edits) {
  std::ranges::stable_sort(edits, {},
                           [](auto& each) { return std::pair(each.offset, each.length); });
}

struct DiffLine {
  char sign;
  std::string_view text;
  size_t old_index;  // of this line, or of the next in that version
  size_t new_index;
};

std::string hunk_of(std::span<const DiffLine> lines) {
  const auto extent = [&](size_t index, char absent) {
    const size_t count = lines.size() - std::ranges::count(lines, absent, &DiffLine::sign);
    return fmt::format("{},{}", count == 0 ? index : index + 1, count);
  };
  std::string hunk = fmt::format("@@ -{} +{} @@\n", extent(lines[0].old_index, '+'),
                                 extent(lines[0].new_index, '-'));
  for (const DiffLine& line : lines) {
    hunk += line.sign;
    hunk += line.text;
    if (!line.text.ends_with('\n')) hunk += "\n\\ No newline at end of file\n";
  }
  return hunk;
}

std::string header_name(std::string_view side, const std::filesystem::path& path) {
  const std::string name = side / path;
  const auto needs_escape = [](unsigned char c) {
    return c < ' ' || c == '\x7f' || c == '"' || c == '\\';
  };
  if (std::ranges::none_of(name, needs_escape)) return name.contains(' ') ? name + '\t' : name;
  std::string quoted = "\"";
  for (const unsigned char c : name)
    quoted += needs_escape(c) ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
  return quoted + '"';
}

}  // namespace

std::string with_edits(std::string_view text, std::vector<TextEdit> edits) {
  sort_edits(edits);
  std::string result;
  size_t copied = 0;
  for (const TextEdit& edit : edits) {
    if (edit.offset > copied) result += text.substr(copied, edit.offset - copied);
    result += edit.text;
    copied = std::max(copied, edit.offset + edit.length);
  }
  return result += text.substr(copied);
}

SourceText::SourceText(std::string path, std::string text)
    : path_(std::move(path)), original_(std::move(text)), text_(original_) {
  origins_.resize(lines_of(text_).size());
  // NOLINTNEXTLINE(modernize-use-ranges): gcc 12 has no ranges::iota.
  std::iota(origins_.begin(), origins_.end(), 0);
}

// A line keeps its origin if it starts where the edits before it have moved it to, unchanged.
void SourceText::edit(std::vector<TextEdit> edits) {
  sort_edits(edits);
  std::string edited = with_edits(text_, edits);
  const std::vector<std::string_view> after = lines_of(edited);
  std::vector<size_t> origins(after.size(), kNewLine);
  auto edit = edits.begin();
  auto moved = after.begin();
  ptrdiff_t shift = 0;
  size_t removed_to = 0;
  size_t index = 0;
  for (const std::string_view line : lines_of(text_)) {
    const size_t offset = line.data() - text_.data();
    const size_t origin = origins_[index++];
    for (; edit != edits.end() && edit->offset <= offset; ++edit) {
      shift += std::ssize(edit->text) - static_cast<ptrdiff_t>(edit->length);
      removed_to = std::max(removed_to, edit->offset + edit->length);
    }
    if (offset < removed_to) continue;
    while (moved != after.end() && std::cmp_less(moved->data() - edited.data(), offset + shift))
      ++moved;
    if (moved != after.end() && *moved == line) origins[moved++ - after.begin()] = origin;
  }
  origins_ = std::move(origins);
  text_ = std::move(edited);
}

std::string SourceText::unified_diff(const std::string& directory) const {
  if (!is_changed()) return "";
  const std::vector<std::string_view> before = lines_of(original_);
  const std::vector<std::string_view> after = lines_of(text_);
  std::vector<DiffLine> lines;
  size_t old_index = 0;
  for (size_t index = 0; index <= after.size(); ++index) {
    size_t kept = index;
    while (kept < after.size() && origins_[kept] == kNewLine) ++kept;
    for (; old_index < (kept < after.size() ? origins_[kept] : before.size()); ++old_index)
      lines.push_back({'-', before[old_index], old_index, index});
    for (; index < kept; ++index) lines.push_back({'+', after[index], old_index, index});
    if (kept < after.size()) lines.push_back({' ', after[kept], old_index++, kept});
  }

  std::error_code ignored;
  const std::filesystem::path name = std::filesystem::proximate(path_, directory, ignored);
  std::string diff =
      fmt::format("--- {}\n+++ {}\n", header_name("a", name), header_name("b", name));
  for (size_t first = 0; first < lines.size(); ++first) {
    if (lines[first].sign == ' ') continue;
    size_t last = first;
    for (size_t i = first; i < lines.size() && i <= last + 2 * kContextLines + 1; ++i) {
      if (lines[i].sign != ' ') last = i;
    }
    const size_t begin = first - std::min(first, kContextLines);
    const size_t end = std::min(last + 1 + kContextLines, lines.size());
    diff += hunk_of(std::span(lines).subspan(begin, end - begin));
    first = last;
  }
  return diff;
}

}  // namespace unspool
