// Which inlined calls an address lies in, within one compile unit.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFUnit.h>

#include <unordered_map>

#include "base/address.h"

namespace unspool {

// It reads the ranges of a function's calls only when first asked about that function, and never
// recurses, so that nesting of any depth is safe.
class InlineIndex {
 public:
  explicit InlineIndex(llvm::DWARFUnit& unit);

  // Entries of DW_TAG_inlined_subroutine, innermost first.
  std::vector<llvm::DWARFDie> calls_at(Address address);

  // Where each call starts and ends, in the function that has the address.
  std::vector<Address> bounds_of_calls(Address address);

 private:
  struct Stretch {
    Range range;
    uint32_t entry;  // its index in the unit
  };

  void add_stretches(uint32_t entry, std::vector<Stretch>& stretches) const;
  const std::vector<Stretch>& calls_in(uint32_t function);
  std::span<const Stretch> calls_around(Address address);

  llvm::DWARFUnit& unit_;
  std::vector<Stretch> functions_;                            // by address
  std::unordered_map<uint32_t, std::vector<Stretch>> calls_;  // by function; outer before inner
};

}  // namespace unspool
