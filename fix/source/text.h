// A source file in memory, with what it was before any edit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace unspool {

// Puts `text` in place of `length` bytes from `offset`.
struct TextEdit {
  size_t offset;
  size_t length;
  std::string text;
};

// The edits do not overlap. Insertions at one offset keep their order, and precede a removal there.
std::string with_edits(std::string_view text, std::vector<TextEdit> edits);

class SourceText {
 public:
  SourceText(std::string path, std::string text);

  const std::string& path() const { return path_; }
  const std::string& text() const { return text_; }
  const std::string& original() const { return original_; }
  bool is_changed() const { return text_ != original_; }

  void edit(std::vector<TextEdit> edits);

  // As git writes it, for `git apply` or `patch -p1` in `directory`, which the file is under. Empty
  // if nothing has changed.
  std::string unified_diff(const std::string& directory) const;

 private:
  std::string path_;
  std::string original_;
  std::string text_;
  std::vector<size_t> origins_;  // for each line, its index in the original, if it is from there
};

}  // namespace unspool
