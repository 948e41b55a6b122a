// Derived rows in bulk. A large program has tens of millions of them, but few are distinct, and
// most start where the last one ended.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <memory>
#include <unordered_map>

#include "base/parallel.h"
#include "emulator/domain/rules.h"

namespace unspool {

using SharedRow = std::shared_ptr<const DerivedRow>;

struct DerivedRange {
  Range range;
  SharedRow row;
  Mode mode;
};
using DerivedRanges = std::deque<DerivedRange>;

// Not for sharing with another thread while it grows.
class RowPool {
 public:
  SharedRow share(const DerivedRow& row);

  uint32_t number_of(const SharedRow& row);
  const SharedRow& operator[](uint32_t number) const { return numbered_[number]; }

 private:
  std::unordered_multimap<uint64_t, SharedRow> by_hash_;
  llvm::DenseMap<const DerivedRow*, uint32_t> numbers_;
  std::vector<SharedRow> numbered_;
};

// The same as DerivedRanges, in about four bytes each.
class PackedRanges {
 public:
  PackedRanges() = default;
  PackedRanges(std::shared_ptr<RowPool> pool, std::span<const DerivedRange> ranges);

  bool empty() const { return bytes_.empty(); }
  std::vector<DerivedRange> unpack() const;
  void erase_if(FunctionRef<bool(const DerivedRange&)> is_unwanted);

 private:
  std::shared_ptr<RowPool> pool_;
  llvm::SmallVector<uint8_t, 0> bytes_;
};

}  // namespace unspool
