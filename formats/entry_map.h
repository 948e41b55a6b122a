// Which entry describes each address, where entries and sources overlap.
#pragma once

#include <span>

#include "formats/row_source.h"

namespace unspool {

// The part of an entry that is in force.
struct Extent {
  Range range;
  const Entry* entry;
  const RowSource* source;
};

// Disjoint, by address. An earlier source wins over a later one. Within a source, the entry that
// starts last wins, as it does in a search of .eh_frame_hdr.
class EntryMap {
 public:
  explicit EntryMap(std::span<const RowSource* const> sources);

  size_t size() const { return plain_ != nullptr ? plain_->entries().size() : resolved_.size(); }
  Extent operator[](size_t index) const {
    if (plain_ == nullptr) return resolved_[index];
    return {plain_->entries()[index].range, &plain_->entries()[index], plain_};
  }

  // The first that ends after `address`, or size().
  size_t first_ending_after(Address address) const {
    if (plain_ == nullptr)
      return unspool::first_ending_after(resolved_, address) - resolved_.begin();
    return unspool::first_ending_after(plain_->entries(), address) - plain_->entries().begin();
  }

  std::optional<Extent> find(Address address) const {
    const size_t index = first_ending_after(address);
    if (index == size() || (*this)[index].range.begin > address) return std::nullopt;
    return (*this)[index];
  }

  // How many entries are in force somewhere.
  size_t entry_count() const;

 private:
  const RowSource* plain_ = nullptr;  // usually there is one source, and nothing to resolve
  std::vector<Extent> resolved_;
};

}  // namespace unspool
