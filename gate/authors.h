// Who wrote each function of a binary. Evidence counts in this order: the linker's own sections and
// names, debug information, the shape of start-up code, Go's table, file symbols, mangled names.
#pragma once

#include "formats/elf/provenance.h"
#include "report/check/checked_file.h"

namespace unspool {

// Those that signed the file: "GCC 12.2.0 or clang version 19.1.7".
struct Compilers {
  std::string of_rust;
  std::string of_the_rest;

  // Of the code that came from a source file with this name.
  const std::string& of(std::string_view source) const;
};

// Not for sharing between threads.
class Authors {
 public:
  // `functions` is all the code, with rows or without, by address.
  Authors(const Binary& binary, std::span<const CheckedFunction> functions, SourceLines& lines);

  // `symbol` names the function, or is null.
  Author author_of(Range function, const Symbol* symbol);

  // Whether its origin is `linker` or `startup`. This is quick where it is not.
  bool is_toolchain(Range function, const Symbol* symbol);

 private:
  bool is_linkers(Range function, const Symbol* symbol) const;
  bool is_startup(Range function) const;
  bool is_go(Range function) const;
  std::optional<Author> from_debug_information(Range function);
  std::optional<Author> from_file_symbol(Range function);

  const Binary& binary_;
  SourceLines& lines_;
  std::vector<Range> stubs_;
  std::vector<Range> startup_;
  std::optional<std::vector<LocalSymbol>> locals_;  // read on first use
  Compilers compilers_;
};

}  // namespace unspool
