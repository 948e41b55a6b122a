#include "walker/modules/symbolizer.h"

#include "base/text.h"

namespace unspool {

// For code that no entry describes. An entry between the two is another function's.
bool Symbolizer::is_label_of(const Symbol& label, Address address) const {
  return std::ranges::all_of(binary_.sources(), [&](const RowSource* source) {
    const auto next = first_ending_after(source->entries(), label.range.begin);
    return next == source->entries().end() || next->range.begin > address;
  });
}

const Symbol* Symbolizer::symbol_at(Address address, std::optional<Address> entry) const {
  const Symbol* sized = binary_.function_at(address);
  if (sized != nullptr && !sized->range.empty()) return sized;
  // The labels inside a function are its loops.
  if (const Symbol* first = entry ? binary_.function_at(*entry) : nullptr)
    return first->range.empty() ? first : sized;

  const Segment* section = find_containing(binary_.code(), address);
  if (section == nullptr) return nullptr;
  const std::vector<Symbol>& all = binary_.symbols();
  const auto next =
      std::ranges::upper_bound(all, address, {}, [](auto& each) { return each.range.begin; });
  for (const Symbol& symbol : std::ranges::subrange(all.begin(), next) | std::views::reverse) {
    if (symbol.range.begin < entry.value_or(section->range.begin)) break;
    if (symbol.kind == Symbol::Kind::mapping) continue;
    const Symbol* label = binary_.function_at(symbol.range.begin);
    if (label == nullptr || !label->range.empty()) break;
    return entry || is_label_of(*label, address) ? label : nullptr;
  }
  return nullptr;
}

std::string_view Symbolizer::keep(std::string_view text) {
  return kept_.try_emplace(text).first->getKey();
}

std::string_view Symbolizer::readable(std::string_view symbol) {
  const auto [known, is_new] = readable_.try_emplace(symbol);
  if (is_new) known->second = demangled(symbol);
  return known->second;
}

std::string_view Symbolizer::name_of(const Symbol& symbol) {
  return readable(symbol.name.substr(0, symbol.name.find('@')));
}

std::string_view Symbolizer::name_of_stub(const Relocation& import) {
  std::string_view name = readable(import.symbol);
  // The relocation of an ifunc in the same binary has only an address.
  const Symbol* resolver = binary_.function_at(binary_.arch().code_address(import.target).address);
  if (name.empty() && resolver != nullptr) name = name_of(*resolver);
  return name.empty() ? name : keep(fmt::format("{}@plt", name));
}

void Symbolizer::add_source(Address address, const GoInstruction* go, Place& place) {
  if (!detail_.lines && !detail_.inlined) return;
  const auto position = [&](const std::optional<SourceLine>& line) {
    return line ? SourcePosition{keep(line->file), line->line} : SourcePosition();
  };
  if (detail_.lines) place.source = position(lines_.at(address));
  if (place.source.file.empty() && go != nullptr) place.source = {go->file, go->line};
  if (!detail_.inlined) return;
  SourcePosition inside = place.source;
  for (const Inlining& each : lines_.inlined_at(address, detail_.lines)) {
    place.inlined.push_back({readable(each.function), inside, position(each.call)});
    inside = place.inlined.back().call;
  }
}

}  // namespace unspool
