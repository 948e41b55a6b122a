#pragma once

#include <unordered_map>

#include "formats/elf/binary.h"

namespace unspool {

// Finds symbols by name, with or without a version, mangled or not. Not for sharing between
// threads.
class SymbolFinder {
 public:
  explicit SymbolFinder(const Binary& binary) : binary_(binary) {}

  // One for each address. Demangled names count only if no symbol has `name` as it stands.
  std::vector<Symbol> find(std::string_view name);

 private:
  // One way to write names. The first few searches scan the symbols, and the rest use an index.
  struct Spelling {
    bool is_demangled;
    unsigned scans = 0;
    std::unordered_multimap<size_t, const Symbol*> by_hash{};
  };

  std::vector<Symbol> find(std::string_view name, Spelling& spelling) const;

  const Binary& binary_;
  Spelling stored_{false};
  Spelling readable_{true};
};

}  // namespace unspool
