// The statements of an assembly source, and the gaps between them, where another could stand.
//
// Nothing is expanded or evaluated: only the assembler knows what a statement comes to.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.h"

namespace unspool {

struct Statement {
  size_t begin;  // of its labels, if it has any
  size_t end;
  std::string_view label;  // the last of those
  std::string_view word;   // a mnemonic, directive or macro; empty after labels alone
  std::string_view operands;

  bool is(std::string_view lower_case_word) const;
  bool is_cfi() const;
};

constexpr uint32_t kNoStatement = ~0U;

struct Gap {
  enum class Kind : uint8_t {
    line,           // at the start of a line
    in_line,        // just after a semicolon
    define_line,    // at the start of a continuation line of a #define
    end_of_define,  // after its last statement, which has no semicolon
  };
  size_t offset;
  Kind kind;
  uint32_t before;      // the statement just before it, unless a preprocessor directive is between
  uint32_t line;        // on which that ends, from 1
  uint16_t conditions;  // how many #if and .if it is within, counting from its macro's start
  bool is_in_macro;     // or in a repetition
};

// The name in an #include or an .include.
struct IncludeName {
  size_t offset;  // with its quotes or brackets
  size_t length;
  bool is_for_preprocessor;
};

struct ParsedSource {
  std::vector<Statement> statements;
  std::vector<Gap> gaps;
  std::vector<IncludeName> includes;
};

// The result points into `text`.
ParsedSource parse_source(std::string_view text, const Arch& arch, bool is_preprocessed_first);

// The whole line that holds `offset`, with its line end.
std::string_view line_at(std::string_view text, size_t offset);

}  // namespace unspool
