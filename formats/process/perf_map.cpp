#include "formats/process/perf_map.h"

#include <llvm/ADT/StringExtras.h>

#include "base/text.h"

namespace unspool {

PerfMap::PerfMap(File file, std::span<const Growth> history) : file_(std::move(file)) {
  for (const llvm::StringRef line : llvm::split(as_text(file_.bytes), '\n')) {
    const auto [start_text, rest] = llvm::getToken(trimmed(line));
    const auto [size_text, name] = llvm::getToken(rest);
    const std::optional<uint64_t> start = parse_hex(start_text);
    const std::optional<uint64_t> size = parse_hex(size_text);
    if (!start || !size || *start + *size <= *start) continue;

    const Range range{*start, *start + *size};
    auto first = functions_.lower_bound(range.begin);
    if (first != functions_.begin() && std::prev(first)->second.range.end > range.begin) --first;
    const auto last = functions_.lower_bound(range.end);
    const uint64_t offset = line.bytes_begin() - file_.bytes.data();
    while (history.size() > 1 && history.front().size <= offset) history = history.subspan(1);
    for (auto old = first; old != last && !history.empty(); ++old) {
      replaced_.emplace(old->first, Replaced{old->second, history.front().time});
      longest_replaced_ = std::max(longest_replaced_, old->second.range.size());
    }
    functions_.erase(first, last);
    functions_[range.begin] = {range, name.trim()};
  }
}

PerfMap::Found PerfMap::find(Address address, uint64_t time) const {
  Found found{nullptr, kEveryAddress};
  if (const auto next = functions_.upper_bound(address);
      next != functions_.begin() && std::prev(next)->second.range.contains(address))
    found.function = &std::prev(next)->second;
  // Of those that have been here, it is the first to be replaced after that time.
  for (auto each = replaced_.lower_bound(address - std::min(address, longest_replaced_));
       each != replaced_.end() && each->first <= address; ++each) {
    const auto& [function, until] = each->second;
    if (!function.range.contains(address)) continue;
    if (until <= time) {
      found.lifetime.begin = std::max(found.lifetime.begin, until);
    } else if (until < found.lifetime.end) {
      found = {&function, {found.lifetime.begin, until}};
    }
  }
  return found;
}

}  // namespace unspool
