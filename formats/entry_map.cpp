#include "formats/entry_map.h"

namespace unspool {
namespace {

std::vector<Extent> extents_of(const RowSource& source) {
  std::vector<Extent> extents;
  extents.reserve(source.entries().size());
  std::vector<const Entry*> open;
  Address done = 0;
  const auto emit_until = [&](Address limit) {
    for (; !open.empty() && done < limit; open.pop_back()) {
      const Address end = std::min(open.back()->range.end, limit);
      if (end > done) extents.push_back({{std::exchange(done, end), end}, open.back(), &source});
      if (open.back()->range.end > limit) break;
    }
    done = limit;
  };
  for (const Entry& entry : source.entries()) {
    emit_until(entry.range.begin);
    open.push_back(&entry);
  }
  emit_until(kEveryAddress.end);
  return extents;
}

// `winners`, with `others` in the gaps.
std::vector<Extent> overlay(const std::vector<Extent>& winners, const std::vector<Extent>& others) {
  std::vector<Extent> merged;
  auto winner = winners.begin();
  Address done = 0;
  for (const Extent& other : others) {
    for (done = std::max(done, other.range.begin); done < other.range.end;) {
      if (winner != winners.end() && winner->range.begin <= done) {
        done = std::max(done, winner->range.end);
        merged.push_back(*winner++);
      } else {
        const Address end = winner == winners.end()
                                ? other.range.end
                                : std::min(other.range.end, winner->range.begin);
        merged.push_back({{std::exchange(done, end), end}, other.entry, other.source});
      }
    }
  }
  merged.insert(merged.end(), winner, winners.end());
  return merged;
}

}  // namespace

EntryMap::EntryMap(std::span<const RowSource* const> sources) {
  const auto overlap = [](const Entry& a, const Entry& b) { return a.range.end > b.range.begin; };
  if (sources.size() == 1 &&
      std::ranges::adjacent_find(sources[0]->entries(), overlap) == sources[0]->entries().end()) {
    plain_ = sources[0];
    return;
  }
  for (const RowSource* source : sources) {
    resolved_ = resolved_.empty() ? extents_of(*source) : overlay(resolved_, extents_of(*source));
  }
}

size_t EntryMap::entry_count() const {
  std::vector<const Entry*> cut;
  for (const Extent& extent : resolved_) {
    if (extent.range != extent.entry->range) cut.push_back(extent.entry);
  }
  std::ranges::sort(cut);
  return size() - std::ranges::unique(cut).size();
}

}  // namespace unspool
