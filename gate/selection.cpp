#include "gate/selection.h"

#include <fnmatch.h>

#include <filesystem>

#include "base/text.h"

namespace unspool {

namespace fs = std::filesystem;

Selection::Selection(const std::vector<std::string>& only, const std::vector<std::string>& except,
                     const std::vector<std::string>& origins)
    : origins_(origins) {
  // As a shell completes them: ./src/ means all that is in src.
  const auto as_glob = [](const std::string& typed) {
    return typed.substr(typed.starts_with("./") ? 2 : 0) + (typed.ends_with('/') ? "*" : "");
  };
  for (const std::string& typed : only) only_.emplace_back().glob = as_glob(typed);
  for (const std::string& typed : except) except_.emplace_back().glob = as_glob(typed);
  std::error_code ignored;
  directory_ = fs::current_path(ignored);
}

void Selection::add_spellings_of_name(std::string_view symbol,
                                      std::vector<std::string>& spellings) {
  spellings.emplace_back(symbol);
  // Without its version, or the suffix of a part that the compiler split off or specialised.
  const std::string_view bare = symbol.substr(0, symbol.find('@'));
  spellings.emplace_back(bare);
  for (const std::string_view suffix : {".cold", ".part.", ".isra.", ".constprop.", ".llvm."}) {
    if (bare.contains(suffix)) spellings.emplace_back(bare.substr(0, bare.find('.')));
  }
  const std::string readable = demangled(bare);
  if (readable == bare) return;
  spellings.push_back(readable);
  spellings.push_back(readable.substr(0, readable.find('(')));
  // Rust's older mangling ends in a hash.
  constexpr size_t kHashSize = std::string_view("::h0123456789abcdef").size();
  if (readable.size() > kHashSize && readable.rfind("::h") == readable.size() - kHashSize)
    spellings.push_back(readable.substr(0, readable.size() - kHashSize));
}

void Selection::add_spellings_of_path(const std::string& path,
                                      std::vector<std::string>& spellings) const {
  if (path.empty()) return;
  const fs::path normal = fs::path(path).lexically_normal();
  spellings.push_back(normal);
  spellings.push_back(normal.filename());
  if (const fs::path relative = normal.lexically_relative(directory_); !relative.empty())
    spellings.push_back(relative);
}

bool Selection::Pattern::matches(std::span<const std::string> spellings) const {
  // A name such as operator[] is meant as it stands.
  return std::ranges::any_of(spellings, [&](const std::string& text) {
    return text == glob || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
  });
}

bool Selection::matches(std::deque<Pattern>& patterns, std::span<const std::string> spellings) {
  bool any = false;
  for (Pattern& pattern : patterns) {
    if (!pattern.matches(spellings)) continue;
    pattern.has_matched = true;
    any = true;
  }
  return any;
}

bool Selection::selects(std::span<const std::string> spellings, Origin origin) {
  const bool is_wanted = only_.empty() || matches(only_, spellings);
  const bool is_excepted = matches(except_, spellings);
  if (!is_wanted || is_excepted || (!origins_.empty() && !asks_for(origin))) return false;
  has_selected_ = true;
  return true;
}

Interest Selection::interest_in(const std::string& member) {
  std::vector<std::string> spellings{"/" + member};
  add_spellings_of_path(member, spellings);
  if (matches(except_, spellings)) return Interest::none;
  const auto is_match = [&](const Pattern& pattern) { return pattern.matches(spellings); };
  return std::ranges::any_of(only_, is_match) ? Interest::named : Interest::some;
}

std::vector<std::string> Selection::errors() const {
  constexpr const char* kHint = "source paths and most origins need debug information, from -g";
  std::vector<std::string> errors;
  for (const Pattern& pattern : only_) {
    if (pattern.has_matched) continue;
    errors.push_back(
        fmt::format("--only {} matches nothing: no function, source path or member; {}",
                    shell_word(pattern.glob), kHint));
  }
  if (errors.empty() && !is_everything() && !has_selected_)
    errors.push_back(fmt::format("the selection matches nothing; {}", kHint));
  return errors;
}

std::vector<std::string> Selection::warnings() const {
  std::vector<std::string> warnings;
  for (const Pattern& pattern : except_) {
    if (!pattern.has_matched)
      warnings.push_back(fmt::format("--except {} matches nothing", shell_word(pattern.glob)));
  }
  return warnings;
}

}  // namespace unspool
