#include "formats/process/kallsyms.h"

#include <llvm/ADT/StringExtras.h>

#include <numeric>

#include "base/text.h"

namespace unspool {
namespace {

using Symbol = Kallsyms::Symbol;

Symbol parse_line(llvm::StringRef line) {
  const auto [address, after_address] = llvm::getToken(line);
  const auto [type, after_type] = llvm::getToken(after_address);
  const auto [name, module] = llvm::getToken(after_type);
  return {parse_hex(address).value_or(0), name, module.trim(), type.find_first_of("tTwW") == 0};
}

// The lines at the start of `text` for which `holds` is true, if it is false for all the rest.
llvm::StringRef leading_lines(llvm::StringRef text, auto holds) {
  size_t begin = 0;
  for (size_t end = text.size(); begin < end;) {
    const size_t start = text.rfind('\n', std::midpoint(begin, end)) + 1;
    const size_t next = std::min(text.find('\n', start), text.size() - 1) + 1;
    if (holds(parse_line(text.slice(start, next)))) {
      begin = next;
    } else {
      end = start;
    }
  }
  return text.take_front(begin);
}

Symbol last_of(llvm::StringRef lines) {
  return parse_line(lines.substr(lines.rtrim().rfind('\n') + 1));
}

// The kernel's own first, and each kind by address.
File sorted(const File& file) {
  std::vector<std::pair<std::pair<bool, Address>, llvm::StringRef>> lines;
  for (std::string_view text = as_text(file.bytes); !text.empty();) {
    const std::string_view line = trimmed(take_line(text));
    const Symbol symbol = parse_line(line);
    if (symbol.address != 0 && !symbol.name.empty())
      lines.push_back({{!symbol.module.empty(), symbol.address}, line});
  }
  std::ranges::stable_sort(lines, llvm::less_first());
  const auto text = std::make_shared<std::string>(llvm::join(llvm::make_second_range(lines), "\n"));
  return {file.path, bytes_of(*text), text};
}

}  // namespace

Kallsyms::Kallsyms(const File& file) : own_(file), modules_(file) {
  own_.bytes = bytes_of(
      leading_lines(as_text(file.bytes), [](const Symbol& each) { return each.module.empty(); }));
  modules_.bytes = file.bytes.subspan(own_.bytes.size());
}

Kallsyms Kallsyms::of_any_order(const File& file) { return Kallsyms(sorted(file)); }

bool Kallsyms::empty() const { return last_of(as_text(own_.bytes)).address == 0; }

std::optional<Symbol> Kallsyms::function_at(Address address) {
  // The list has no sizes, and nothing marks the end of a module.
  constexpr uint64_t kLongestFunction = 1 << 18;
  const auto is_before = [&](const Symbol& each) { return each.address <= address; };
  const llvm::StringRef before = leading_lines(as_text(own_.bytes), is_before);
  Symbol symbol = last_of(before);
  if (before.empty() || before.size() == own_.bytes.size() ||
      address - symbol.address >= kLongestFunction) {
    if (!sorted_modules_) sorted_modules_ = sorted(modules_);
    const Symbol other = last_of(leading_lines(as_text(sorted_modules_->bytes), is_before));
    if (other.address > symbol.address) symbol = other;
  }
  const bool is_in_it = symbol.address != 0 && address - symbol.address < kLongestFunction;
  return symbol.is_code && is_in_it ? std::optional(symbol) : std::nullopt;
}

std::optional<Address> Kallsyms::address_of(std::string_view name) const {
  if (name.empty() || empty()) return std::nullopt;
  for (const llvm::StringRef line : llvm::split(as_text(own_.bytes), '\n')) {
    if (line.ends_with(name) && parse_line(line).name == name) return parse_line(line).address;
  }
  return std::nullopt;
}

}  // namespace unspool
