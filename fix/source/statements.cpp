#include "fix/source/statements.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>

namespace unspool {
namespace {

using llvm::StringRef;

// What starts a comment after a statement, besides "//". At the start of a line, "#" always does.
char comment_mark_of(const Arch& arch) {
  return llvm::StringSwitch<char>(arch.name).Case("arm", '@').Case("aarch64", '\n').Default('#');
}

bool is_name_character(char c) {
  return llvm::isAlnum(c) || StringRef("_.$").contains(c) || !llvm::isASCII(c);
}

// Labels are often pasted together by macros: "NAME(f):", "\name\()_end:" or "L ## n:".
size_t length_of_label(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ':' && depth == 0) return i;
    if (c == '(') ++depth;
    if (c == ')') --depth;
    if (depth > 0 || is_name_character(c) || StringRef(")\\@#\"&").contains(c)) continue;
    const StringRef next = text.substr(i).ltrim(" \t");
    const bool goes_on =
        next.starts_with(":") || next.starts_with("##") || text.take_front(i).ends_with("##");
    if (next.size() == text.size() - i || !goes_on) break;
    i = text.size() - next.size() - 1;
  }
  return 0;
}

class Parser {
 public:
  Parser(std::string_view text, const Arch& arch, bool has_preprocessor)
      : text_(text), comment_mark_(comment_mark_of(arch)), has_preprocessor_(has_preprocessor) {}

  ParsedSource run() {
    skip("\xef\xbb\xbf");
    add_gap(Gap::Kind::line, at_);
    while (at_ < text_.size()) read_line();
    return std::move(result_);
  }

 private:
  StringRef rest() const { return text_.substr(at_); }
  bool at_line_end() const { return at_ >= text_.size() || text_[at_] == '\n'; }

  bool skip(StringRef prefix) {
    if (!rest().starts_with(prefix)) return false;
    at_ += prefix.size();
    return true;
  }

  bool skip_continuation() { return has_preprocessor_ && (skip("\\\n") || skip("\\\r\n")); }

  bool skip_block_comment() {
    if (!skip("/*")) return false;
    at_ = std::min(text_.find("*/", at_), text_.size() - 2) + 2;
    return true;
  }

  void skip_space() {
    while (skip(" ") || skip("\t") || skip("\r") || skip("\f") || skip_continuation() ||
           skip_block_comment()) {
    }
  }

  // The preprocessor does not know the assembler's comments, and finds its own within them.
  void skip_to_line_end() {
    bool sees_comments = has_preprocessor_;
    while (!at_line_end()) {
      if (rest().starts_with("//")) sees_comments = false;
      if (!skip_continuation() && !(sees_comments && skip_block_comment())) ++at_;
    }
  }

  void skip_string() {
    for (++at_; !at_line_end() && !skip("\"");) {
      if (skip_continuation()) continue;
      skip("\\");
      if (!at_line_end()) ++at_;
    }
  }

  // 'c or 'c'.
  void skip_character() {
    ++at_;
    skip("\\");
    if (!at_line_end()) ++at_;
    skip("'");
  }

  bool at_comment() const {
    return rest().starts_with("//") ||
           (!is_in_define_ && rest().starts_with(StringRef(&comment_mark_, 1)));
  }

  void read_line() {
    skip_space();
    bool has_gap = false;
    if (skip("#")) {
      has_gap = has_preprocessor_ && read_preprocessor_directive();
    } else {
      has_gap = read_statements();
    }
    skip_to_line_end();
    skip("\n");
    if (has_gap) add_gap(Gap::Kind::line, at_);
  }

  // Returns whether statements that are assembled may start or stop here.
  bool read_preprocessor_directive() {
    skip_space();
    const StringRef name = rest().take_while(is_name_character);
    at_ += name.size();
    if (name == "define") {
      read_define();
      return false;
    }
    if (name.starts_with("if") && (name == "if" || name.ends_with("def"))) {
      ++conditions_.back();
    } else if (name == "endif") {
      end_condition();
    } else if (name == "include") {
      skip_space();
      const size_t end = rest().find_first_of("\">\n", 1);
      if ((rest().starts_with("\"") || rest().starts_with("<")) && end != StringRef::npos) {
        result_.includes.push_back({at_, end + 1, true});
        at_ += rest()[end] == '\n' ? end : end + 1;
      }
    } else if (name != "else" && name != "elif") {
      return false;
    }
    latest_ = kNoStatement;
    return true;
  }

  // Most definitions are operands, so only a semicolon shows that one is statements.
  void read_define() {
    skip_space();
    at_ += rest().take_while(is_name_character).size();
    if (rest().starts_with("(")) at_ = std::min(text_.find(')', at_), text_.size() - 1) + 1;
    const std::vector<uint16_t> outer = std::exchange(conditions_, {0, 0});
    const size_t gaps_before = result_.gaps.size();
    is_in_define_ = true;
    read_statements();
    if (result_.gaps.size() > gaps_before) {
      const Statement& last = result_.statements.back();
      const bool is_open = result_.gaps.back().offset < last.end;
      if (is_open && !last.word.empty() && !last.word.starts_with('.') &&
          !last.operands.ends_with(','))
        add_gap(Gap::Kind::end_of_define, last.end);
    }
    is_in_define_ = false;
    conditions_ = outer;
    latest_ = kNoStatement;
  }

  // Returns whether there were any.
  bool read_statements() {
    bool any = false;
    for (skip_space(); !at_line_end() && !at_comment();) {
      any |= read_statement();
      if (!skip(";")) break;
      const size_t after_semicolon = at_;
      skip_space();
      const bool has_more = !at_line_end() && !at_comment();
      const size_t line_end = text_.slice(after_semicolon, at_).find("\\\n");
      if (is_in_define_ && has_more && line_end != StringRef::npos &&
          !is_within_comment(after_semicolon, line_end)) {
        add_gap(Gap::Kind::define_line, after_semicolon + line_end + 2);
      } else if (any && (has_more || is_in_define_)) {
        add_gap(Gap::Kind::in_line, after_semicolon);
      }
    }
    return any;
  }

  bool is_within_comment(size_t from, size_t length) const {
    const StringRef space = text_.substr(from, length);
    return space.count("/*") > space.count("*/");
  }

  // The arguments of a preprocessor macro may hold semicolons, and go on over lines.
  bool read_statement() {
    const size_t begin = at_;
    size_t end = at_;
    for (int depth = 0; at_ < text_.size(); skip_space()) {
      const char c = text_[at_];
      const bool is_nested = has_preprocessor_ && depth > 0;
      if (c == '\n' && is_nested && !is_in_define_) {
        ++at_;
        continue;
      }
      if (is_nested && !is_in_define_ && rest().starts_with("//")) {
        skip_to_line_end();
        continue;
      }
      if (c == '\n' || (!is_nested && (c == ';' || at_comment()))) break;
      if (c == '(') ++depth;
      if (c == ')') --depth;
      if (c == '"') {
        skip_string();
      } else if (c == '\'') {
        skip_character();
      } else if (!skip("\\@")) {
        ++at_;
      }
      end = at_;
    }
    if (end > begin) add_statement(begin, end);
    return end > begin;
  }

  void add_statement(size_t begin, size_t end) {
    Statement statement{begin, end, {}, {}, {}};
    StringRef text = text_.slice(begin, end);
    while (const size_t length = length_of_label(text)) {
      statement.label = text.take_front(length).rtrim();
      text = text.substr(length + 1).ltrim(" \t\r\n:");
      if (text.consume_front("\\\n") || text.consume_front("\\\r\n")) text = text.ltrim();
    }
    statement.word = text.take_while([](char c) { return is_name_character(c) || c == '\\'; });
    if (statement.word.empty()) statement.word = text.take_front(1);
    statement.operands = text.substr(statement.word.size()).ltrim();
    latest_ = result_.statements.size();
    result_.statements.push_back(statement);
    if (statement.word.starts_with('.')) follow_structure(statement);
  }

  void follow_structure(const Statement& statement) {
    const auto is_one_of = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::any_of(words, [&](std::string_view word) { return statement.is(word); });
    };
    if (is_one_of({".macro", ".rept", ".rep", ".irp", ".irpc"})) conditions_.push_back(0);
    if (is_one_of({".endm", ".endmacro", ".endr"}) && conditions_.size() > 1)
      conditions_.pop_back();
    if (StringRef(statement.word).starts_with_insensitive(".if")) ++conditions_.back();
    if (statement.is(".endif")) end_condition();
    if (statement.is(".include") && statement.operands.starts_with('"')) {
      result_.includes.push_back({static_cast<size_t>(statement.operands.data() - text_.data()),
                                  statement.operands.size(), false});
    }
  }

  void end_condition() {
    if (conditions_.back() > 0) --conditions_.back();
  }

  void add_gap(Gap::Kind kind, size_t offset) {
    const size_t last = std::max<size_t>(offset, 1) - 1;
    line_ += text_.slice(counted_to_, last).count('\n');
    counted_to_ = last;
    result_.gaps.push_back(
        {offset, kind, latest_, line_, conditions_.back(), conditions_.size() > 1});
  }

  StringRef text_;
  char comment_mark_;
  bool has_preprocessor_;
  size_t at_ = 0;
  size_t counted_to_ = 0;
  uint32_t line_ = 1;
  uint32_t latest_ = kNoStatement;
  bool is_in_define_ = false;
  std::vector<uint16_t> conditions_{0};  // one count for the file, and one for each open macro
  ParsedSource result_;
};

}  // namespace

bool Statement::is(std::string_view lower_case_word) const {
  return StringRef(word).equals_insensitive(lower_case_word);
}

bool Statement::is_cfi() const { return StringRef(word).starts_with_insensitive(".cfi_"); }

ParsedSource parse_source(std::string_view text, const Arch& arch, bool is_preprocessed_first) {
  return Parser(text, arch, is_preprocessed_first).run();
}

std::string_view line_at(std::string_view text, size_t offset) {
  const size_t begin = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  return text.substr(begin, std::min(text.find('\n', offset), text.size() - 1) + 1 - begin);
}

}  // namespace unspool
