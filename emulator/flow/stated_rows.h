#pragma once

#include <llvm/ADT/DenseMap.h>

#include <map>

#include "arch/arch.h"
#include "formats/entry_map.h"

namespace unspool {

// Rows by address, read an entry at a time and kept for a while. Not for sharing between threads.
class StatedRows {
 public:
  explicit StatedRows(const EntryMap& extents) : extents_(extents) {}

  // Null where there is no row, or the entry is corrupt. Valid until the next trim().
  const RangedRow* at(Address address) {
    if (latest_ != nullptr && latest_->range.contains(address)) return latest_;
    return find(address);
  }

  // Bounds the memory in use, but keeps the entry that holds `address`.
  void trim(Address address);

 private:
  const RangedRow* find(Address address);

  const EntryMap& extents_;
  std::map<const Entry*, std::vector<RangedRow>> entries_;
  std::map<const Entry*, std::vector<RangedRow>> popular_;  // never dropped
  llvm::DenseMap<const Entry*, unsigned> times_dropped_;
  Address home_ = 0;  // as of the last trim()
  std::vector<std::vector<RangedRow>> spare_;
  Range current_range_;
  const std::vector<RangedRow>* current_ = nullptr;
  const RangedRow* latest_ = nullptr;
};

}  // namespace unspool
