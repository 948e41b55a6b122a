#include "formats/elf/symbol_finder.h"

#include "base/text.h"

namespace unspool {
namespace {

constexpr unsigned kScansBeforeIndex = 4;

// Visits the symbol's whole name, and that name without its version or its parameters.
void for_each_name(const Symbol& symbol, bool is_demangled,
                   FunctionRef<void(std::string_view)> visit) {
  const std::string readable = is_demangled ? demangled(symbol.name) : "";
  const std::string_view whole = is_demangled ? readable : symbol.name;
  visit(whole);
  const size_t end = whole.find(is_demangled ? '(' : '@');
  if (end != std::string_view::npos) visit(whole.substr(0, end));
}

}  // namespace

std::vector<Symbol> SymbolFinder::find(std::string_view name, Spelling& spelling) const {
  const std::hash<std::string_view> hash;
  std::vector<const Symbol*> matches;
  const auto consider = [&](const Symbol& symbol) {
    if (!spelling.is_demangled && !symbol.name.starts_with(name)) return;
    for_each_name(symbol, spelling.is_demangled, [&](std::string_view each) {
      if (each == name) matches.push_back(&symbol);
    });
  };
  if (spelling.scans < kScansBeforeIndex) {
    ++spelling.scans;
    std::ranges::for_each(binary_.symbols(), consider);
  } else {
    if (spelling.by_hash.empty()) {
      for (const Symbol& symbol : binary_.symbols()) {
        for_each_name(symbol, spelling.is_demangled, [&](std::string_view each) {
          spelling.by_hash.emplace(hash(each), &symbol);
        });
      }
    }
    const auto [first, end] = spelling.by_hash.equal_range(hash(name));
    for (auto each = first; each != end; ++each) consider(*each->second);
    std::ranges::sort(matches);
  }
  std::vector<Symbol> found;
  for (const Symbol* symbol : matches) {
    if (found.empty() || found.back().range.begin != symbol->range.begin) found.push_back(*symbol);
  }
  return found;
}

std::vector<Symbol> SymbolFinder::find(std::string_view name) {
  const std::vector<Symbol> found = find(name, stored_);
  return found.empty() ? find(name, readable_) : found;
}

}  // namespace unspool
