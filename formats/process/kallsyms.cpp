#include "formats/process/kallsyms.h"

#include <llvm/ADT/StringExtras.h>

#include "base/text.h"

namespace unspool {

Kallsyms::Kallsyms(File file) : file_(std::move(file)) {
  for (const llvm::StringRef line : llvm::split(as_text(file_.bytes), '\n')) {
    const auto [address_text, after_address] = line.split(' ');
    const auto [type, after_type] = after_address.split(' ');
    const auto [name, module] = after_type.split('\t');
    const Address address = parse_hex(address_text).value_or(0);
    if (address == 0 || name.empty()) continue;
    symbols_.push_back({address, name, module, type.find_first_of("tTwW") == 0});
  }
  // Only modules are out of order.
  const auto rest = std::ranges::is_sorted_until(symbols_, {}, &Symbol::address);
  std::ranges::stable_sort(rest, symbols_.end(), {}, &Symbol::address);
  std::ranges::inplace_merge(symbols_, rest, {}, &Symbol::address);
}

const Kallsyms::Symbol* Kallsyms::function_at(Address address) const {
  // The list has no sizes, and nothing marks the end of a module.
  constexpr uint64_t kLongestFunction = 1 << 18;
  const auto next = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  if (next == symbols_.begin()) return nullptr;
  const Symbol& symbol = next[-1];
  return symbol.is_code && address - symbol.address < kLongestFunction ? &symbol : nullptr;
}

std::optional<Address> Kallsyms::address_of(std::string_view name) const {
  const auto found = std::ranges::find(symbols_, name, &Symbol::name);
  return found == symbols_.end() ? std::nullopt : std::optional(found->address);
}

}  // namespace unspool
