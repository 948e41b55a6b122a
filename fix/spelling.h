// Directives as the author of a file would have typed them.
#pragma once

#include "fix/plan/planner.h"

namespace unspool {

// Ways to write one directive, the best first; some may be empty. The uses of a macro have to agree
// on one of them.
using Spellings = std::array<std::string, 3>;

class Speller {
 public:
  Speller(const Arch& arch, const Trace& trace);

  Spellings spell(const Insertion& insertion) const;

  TextEdit insertion_at(const Site& site, const std::string& directive) const;
  static TextEdit removal_before(const Site& site);

 private:
  // The habits of one file.
  struct Style {
    std::string indent = "\t";  // of most instructions
    std::optional<std::string> directive_indent;
    char after_name = ' ';
    bool spaces_arguments = false;  // of a preprocessor macro
    bool is_absolute = false;       // as compilers write: .cfi_def_cfa_offset and .cfi_offset
    bool uses_numbers = false;
    bool uses_prefix = false;  // even in Intel syntax
    std::map<Register, std::string> names;
  };

  Style style_of(std::string_view text, const ParsedSource& parsed) const;
  std::string name_of(Register column, const Site& site) const;
  Spellings spell_cfa(const Insertion& insertion, const Site& site) const;
  Spellings spell_rule(const Insertion& insertion, const Site& site) const;
  std::string escape(Register column, const Location& rule) const;
  std::string adjustment_in(const Statement& statement) const;

  const Arch& arch_;
  const Trace& trace_;
  std::map<const SourceText*, Style> styles_;
};

}  // namespace unspool
