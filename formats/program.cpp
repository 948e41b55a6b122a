#include "formats/program.h"

namespace unspool {
namespace {

// Among aliases, people know the public one, which has the fewest leading underscores.
auto preference(const Symbol& symbol) {
  return std::tuple(symbol.kind, !symbol.global, symbol.name.contains('@'),
                    symbol.name.find_first_not_of('_'), symbol.name.size(), symbol.name);
}

}  // namespace

void Program::add_source(std::unique_ptr<RowSource> source) {
  if (!source || (source->entries().empty() && source->damage().empty())) return;
  source_pointers_.push_back(source.get());
  sources_.push_back(std::move(source));
}

const Symbol* Program::function_at(Address address) const {
  // Labels inside a function come between it and the address; hand-written code has dozens.
  constexpr size_t kMostSymbolsToPass = 1024;
  const auto& all = symbols();
  const auto end =
      std::ranges::upper_bound(all, address, {}, [](auto& s) { return s.range.begin; });
  const Symbol* best = nullptr;
  for (const Symbol& symbol : std::ranges::subrange(all.begin(), end) | std::views::reverse |
                                  std::views::take(kMostSymbolsToPass)) {
    const bool is_function = symbol.kind == Symbol::Kind::function;
    if (symbol.range.contains(address) ? symbol.kind != Symbol::Kind::object
                                       : symbol.range.begin == address && symbol.range.empty() &&
                                             symbol.kind != Symbol::Kind::mapping) {
      if (best == nullptr || preference(symbol) < preference(*best)) best = &symbol;
    }
    if (is_function && !symbol.range.empty() && symbol.range.end <= address) break;
  }
  return best;
}

Range Program::extent_of(const Symbol& symbol) const {
  const Address begin = symbol.range.begin;
  const Segment* code = find_containing(code_, begin);
  if (!symbol.range.empty() || code == nullptr) return symbol.range;
  for (const auto& source : sources_) {
    const auto entry =
        std::ranges::find(source->entries(), begin, [](auto& e) { return e.range.begin; });
    if (entry != source->entries().end()) return entry->range;
  }
  const auto next = std::ranges::find_if(symbols(), [&](const Symbol& other) {
    return other.range.begin > begin && other.kind != Symbol::Kind::mapping;
  });
  return code->range.clipped_to(
      {begin, next == symbols().end() ? code->range.end : next->range.begin});
}

}  // namespace unspool
