#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// The index of .eh_frame. It may be missing, or hide FDEs, so it only serves to find the section in
// a file without section headers, to get past a damaged record, and to choose between two FDEs.
class EhFrameHdr {
 public:
  struct Item {
    Address function;
    Address fde;
  };

  // A damaged one counts as missing.
  static std::optional<EhFrameHdr> find(const ElfFile& elf);

  Address eh_frame() const { return eh_frame_; }
  size_t size() const { return table_.size() / 8; }
  std::vector<Item> items_by_fde() const;

  // The FDE that a run-time unwinder would try: that of the last item at or below `address`.
  std::optional<Address> fde_for(Address address) const;

 private:
  Item item(size_t index) const;

  Address address_ = 0;
  Address eh_frame_ = 0;
  Bytes table_;
};

}  // namespace unspool
