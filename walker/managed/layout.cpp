#include "walker/managed/layout.h"

#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <map>

#include "base/text.h"

namespace unspool {
namespace {

constexpr size_t kMaxFileSize = 64 << 10;
constexpr unsigned kMaxCodeClasses = 32;

const std::map<std::string_view, std::string_view> kShipped{
#include "walker/managed/shipped.inc"
};

struct Line {
  std::string_view source;  // a shipped layout's name, or empty for the file itself
  size_t number;
  std::string keyword;
  std::string_view rest;
};

// Already says on which line it is.
class LineError : public Error {
 public:
  using Error::Error;
};

template <class Work>
decltype(auto) on_line(const Line& line, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const LineError&) {
    throw;
  } catch (const Error& error) {
    throw LineError(fmt::format("line {}{}{}: {}", line.number, line.source.empty() ? "" : " of ",
                                line.source, error.what()));
  }
}

std::string_view take_word(std::string_view& text, std::string_view what) {
  const auto [word, rest] = llvm::getToken(text);
  if (word.empty()) fail("expected {} at the end of the line", what);
  text = rest.trim();
  return word;
}

void expect_end(std::string_view rest) {
  if (!rest.empty()) fail("unexpected \"{:.40}\"", rest);
}

void check_new_name(llvm::StringRef name) {
  const auto is_letter = [](char each) { return llvm::isAlnum(each) || each == '_'; };
  if (name.empty() || llvm::isDigit(name[0]) || !std::ranges::all_of(name, is_letter))
    fail(R"("{}" is not a name: use letters, digits and "_")", name.str());
  if (is_predefined(name)) fail("\"{}\" has a meaning already", name.str());
}

// Names are collected first, so that a line may use one from further on.
class LayoutParser {
 public:
  Layout run(std::string_view text) {
    split({}, text);
    for (const Line& line : lines_) on_line(line, [&] { declare(line); });
    for (const Line& line : lines_) on_line(line, [&] { define(line); });
    for (const auto& [name, type] : types_) {
      on_line(*type.line, [&] { check(layout_.types[type.index]); });
    }
    for (size_t index = 0; index < entrance_lines_.size(); ++index) {
      if (!layout_.entrances[index].when)
        on_line(*entrance_lines_[index], [] { fail("this `enter` needs a `when` line"); });
    }
    if (layout_.entrances.empty()) fail("it has no `enter` line, so no walk would use it");
    return std::move(layout_);
  }

 private:
  struct Definition {
    const Line* line;
    std::string_view text;
    std::optional<ExpressionId> value{};
    bool is_open = false;
  };
  struct TypeName {
    const Line* line;
    unsigned index;
  };

  void split(std::string_view source, std::string_view text) {
    refuse_utf16(text);
    for (size_t number = 1; !text.empty(); ++number) {
      const std::string_view whole = take_line(text);
      const llvm::StringRef content = trimmed(whole.substr(0, whole.find('#')));
      const llvm::StringRef keyword = content.substr(0, content.find_first_of(" \t[(", 1));
      const Line line{source, number, keyword.lower(), content.substr(keyword.size()).trim()};
      if (line.keyword == "include") {
        on_line(line, [&] { include(line.rest); });
      } else if (!keyword.empty()) {
        lines_.push_back(line);
      }
    }
  }

  void include(std::string_view name) {
    const auto shipped = kShipped.find(name);
    if (shipped == kShipped.end()) {
      fail("no shipped layout is called \"{}\"; there are {}", name,
           llvm::join(kShipped | std::views::keys, ", "));
    }
    if (std::ranges::count(lines_, name, &Line::source) > 0) fail("{} is included already", name);
    split(shipped->first, shipped->second);
  }

  void declare(const Line& line) {
    std::string_view rest = line.rest;
    if (line.keyword == "let") {
      if (!rest.contains('=')) fail("expected `let NAME = EXPRESSION`");
      const auto [name, text] = llvm::StringRef(rest).split('=');
      check_new_name(name.trim());
      // An included layout's definition gives way to the includer's.
      const auto [known, is_new] = definitions_.try_emplace(name.trim(), &line, text);
      if (!is_new && known->second.line->source == line.source)
        fail("\"{}\" is defined on line {} already", known->first, known->second.line->number);
      if (!is_new && !known->second.line->source.empty()) known->second = {&line, text};
    } else if (line.keyword == "code") {
      const std::string_view name = take_word(rest, "a name");
      check_new_name(name);
      code_classes_.try_emplace(name, code_classes_.size());
      if (code_classes_.size() > kMaxCodeClasses)
        fail("more than {} classes of code", kMaxCodeClasses);
    } else if (line.keyword == "frame") {
      const std::string_view name = take_word(rest, "a name");
      const auto [known, is_new] = types_.try_emplace(name, &line, types_.size());
      if (!is_new) fail("the frame \"{}\" is on line {} already", name, known->second.line->number);
    }
  }

  void define(const Line& line) {
    std::string_view rest = line.rest;
    if (line.keyword == "let") {
      value_of(llvm::StringRef(rest).split('=').first.trim());
    } else if (line.keyword == "detect") {
      layout_.detect = take_word(rest, "a symbol");
      expect_end(rest);
    } else if (line.keyword == "code") {
      add_code_test(rest);
    } else if (line.keyword == "enter") {
      layout_.entrances.push_back({types_in(rest)});
      entrance_lines_.push_back(&line);
      block_ = &line;
    } else if (line.keyword == "frame") {
      take_word(rest, "a name");
      layout_.types.push_back({kind_named(take_word(rest, "a kind of frame"))});
      expect_end(rest);
      block_ = &line;
    } else {
      set_field(line);
    }
  }

  void set_field(const Line& line) {
    using Field = std::optional<ExpressionId> FrameType::*;
    static const std::map<std::string_view, Field> kFields{
        {"when", &FrameType::when},
        {"method", &FrameType::method},
        {"bytecode-offset", &FrameType::bytecode_offset},
        {"name", &FrameType::name},
        {"name-length", &FrameType::name_length},
        {"link", &FrameType::link},
        {"return", &FrameType::return_address},
        {"stack", &FrameType::stack}};
    const std::string& key = line.keyword;
    const auto field = kFields.find(key);
    if (field == kFields.end() && key != "at" && key != "callers")
      fail("unknown keyword \"{:.40}\"", key);
    const std::string_view block = block_ != nullptr ? block_->keyword : std::string_view();
    const std::string_view wanted =
        key == "at" || (key == "when" && block == "enter") ? "enter" : "frame";
    if (block != wanted) fail("`{}` belongs after a line that starts with `{}`", key, wanted);
    if (key == "callers") {
      if (!layout_.types.back().callers.empty()) fail("a second `callers`");
      layout_.types.back().callers = types_in(line.rest);
      return;
    }
    std::optional<ExpressionId>& slot =
        block == "frame"
            ? layout_.types.back().*field->second
            : (key == "at" ? layout_.entrances.back().at : layout_.entrances.back().when);
    if (slot) fail("a second `{}`", key);
    slot = parse(line.rest);
  }

  void add_code_test(std::string_view rest) {
    using Kind = Layout::CodeTest::Kind;
    constexpr std::string_view kKinds = "anonymous, function, module or undescribed";
    Layout::CodeTest test{code_classes_.at(take_word(rest, "a name")), Kind::anonymous};
    const std::string kind = llvm::StringRef(take_word(rest, kKinds)).lower();
    if (kind == "function" || kind == "module") {
      if (rest.empty()) fail("expected a pattern at the end of the line");
      auto pattern = llvm::GlobPattern::create(std::exchange(rest, {}));
      if (!pattern) fail("{}", toString(pattern.takeError()));
      test.kind = kind == "function" ? Kind::function : Kind::module;
      test.pattern = std::move(*pattern);
    } else if (kind == "undescribed") {
      test.kind = Kind::undescribed;
      if (llvm::StringRef(take_word(rest, "a size")).getAsInteger(0, test.size))
        fail("expected a size in bytes");
    } else if (kind != "anonymous") {
      fail("unknown test \"{}\"; use {}", kind, kKinds);
    }
    expect_end(rest);
    layout_.code_tests.push_back(std::move(test));
  }

  static FrameKind kind_named(llvm::StringRef name) {
    using enum FrameKind;
    for (const FrameKind kind : {native, interpreted, compiled, boundary}) {
      if (name.equals_insensitive(name_of(kind))) return kind;
    }
    fail("unknown kind \"{}\"; use native, interpreted, compiled or boundary", name.str());
  }

  FrameTypes types_in(std::string_view rest) const {
    FrameTypes found;
    do {
      const std::string_view name = take_word(rest, "the name of a frame");
      const auto type = types_.find(name);
      if (type == types_.end()) fail("no `frame` line defines \"{}\"", name);
      if (std::ranges::count(found, type->second.index) > 0) fail("\"{}\" is listed twice", name);
      found.push_back(type->second.index);
    } while (!rest.empty());
    return found;
  }

  static void check(const FrameType& type) {
    if (!type.link) fail("this frame needs a `link` line");
    if (!type.return_address && type.callers.empty())
      fail("this frame needs a `return` or a `callers` line");
  }

  ExpressionId parse(std::string_view text) {
    const auto definition = [&](std::string_view name) { return value_of(name); };
    const auto code_class = [&](std::string_view name) {
      const auto found = code_classes_.find(name);
      return found == code_classes_.end() ? std::nullopt : std::optional(found->second);
    };
    return layout_.expressions.parse(text, {definition, code_class});
  }

  std::optional<ExpressionId> value_of(std::string_view name) {
    const auto found = definitions_.find(name);
    if (found == definitions_.end()) return std::nullopt;
    Definition& definition = found->second;
    if (definition.value) return definition.value;
    if (std::exchange(definition.is_open, true)) fail("\"{}\" is defined in terms of itself", name);
    return definition.value = on_line(*definition.line, [&] { return parse(definition.text); });
  }

  Layout layout_;
  std::vector<Line> lines_;
  std::map<std::string_view, Definition> definitions_;
  std::map<std::string_view, unsigned> code_classes_;
  std::map<std::string_view, TypeName> types_;
  std::vector<const Line*> entrance_lines_;
  const Line* block_ = nullptr;
};

}  // namespace

Layout parse_layout(const File& file) {
  if (file.bytes.size() > kMaxFileSize) fail("a layout has at most {} bytes", kMaxFileSize);
  Layout layout = LayoutParser().run(as_text(file.bytes));
  layout.text = file.owner;
  return layout;
}

const std::vector<Layout>& detectable_layouts() {
  static const std::vector<Layout> kLayouts = [] {
    std::vector<Layout> layouts;
    for (const auto& [name, text] : kShipped) {
      if (text.contains("\ndetect ")) layouts.push_back(load_layout(std::string(name)));
    }
    return layouts;
  }();
  return kLayouts;
}

Layout load_layout(const std::string& name) {
  return in_context(name, [&] {
    const auto shipped = kShipped.find(name);
    return parse_layout(shipped == kShipped.end() ? map_file(name)
                                                  : File{name, bytes_of(shipped->second), nullptr});
  });
}

}  // namespace unspool
