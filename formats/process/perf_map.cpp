#include "formats/process/perf_map.h"

#include <llvm/ADT/StringExtras.h>

#include "base/text.h"

namespace unspool {

PerfMap::PerfMap(File file) : file_(std::move(file)) {
  for (const llvm::StringRef line : llvm::split(as_text(file_.bytes), '\n')) {
    const auto [start_text, rest] = llvm::getToken(trimmed(line));
    const auto [size_text, name] = llvm::getToken(rest);
    const std::optional<uint64_t> start = parse_hex(start_text);
    const std::optional<uint64_t> size = parse_hex(size_text);
    if (!start || !size || *start + *size <= *start) continue;

    const Range range{*start, *start + *size};
    auto first = functions_.lower_bound(range.begin);
    if (first != functions_.begin() && std::prev(first)->second.range.end > range.begin) --first;
    functions_.erase(first, functions_.lower_bound(range.end));
    functions_[range.begin] = {range, name.trim()};
  }
}

const PerfMap::Function* PerfMap::find(Address address) const {
  const auto next = functions_.upper_bound(address);
  if (next == functions_.begin()) return nullptr;
  const Function& function = std::prev(next)->second;
  return function.range.contains(address) ? &function : nullptr;
}

}  // namespace unspool
