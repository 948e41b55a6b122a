// Rows are large, so only those of the entries near the function in hand are kept.
#include "emulator/flow/stated_rows.h"

namespace unspool {

const RangedRow* StatedRows::find(Address address) {
  if (!current_range_.contains(address)) {
    const std::optional<Extent> extent = extents_.find(address);
    if (!extent) return nullptr;
    const auto [cached, is_new] =
        (popular_.contains(extent->entry) ? popular_ : entries_).try_emplace(extent->entry);
    std::vector<RangedRow>& rows = cached->second;
    if (is_new && !spare_.empty()) {
      rows = std::move(spare_.back());
      spare_.pop_back();
    }
    try {
      if (is_new)
        extent->source->read_rows(
            *extent->entry, [&](Range range, const Row& row) { rows.emplace_back(range, row); });
    } catch (const Error&) {
      rows.clear();  // the check of entries reports it
    }
    current_range_ = extent->range;
    current_ = &rows;
  }
  const RangedRow* row = find_containing(*current_, address);
  // A row may run on under an entry that takes precedence.
  latest_ = row != nullptr && row->range.clipped_to(current_range_) == row->range ? row : nullptr;
  return row;
}

void StatedRows::trim(Address address) {
  constexpr size_t kSpareLists = 4;
  // Many small functions may lead to one long entry, and each should not have it read again.
  constexpr unsigned kDropsUntilPopular = 16;
  const Address home = std::exchange(home_, address);
  for (auto cached = entries_.begin(); cached != entries_.end();) {
    if (cached->first->range.contains(address)) {
      ++cached;
      continue;
    }
    if (!cached->first->range.contains(home) &&
        ++times_dropped_[cached->first] == kDropsUntilPopular) {
      popular_.insert(entries_.extract(cached++));
      continue;
    }
    cached->second.clear();
    if (spare_.size() < kSpareLists) spare_.push_back(std::move(cached->second));
    cached = entries_.erase(cached);
  }
  current_range_ = {};
  latest_ = nullptr;
}

}  // namespace unspool
