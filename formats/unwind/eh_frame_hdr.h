#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// The index of .eh_frame. It may be missing, or hide FDEs, so it only serves to find the section in
// a file without section headers and to get past a damaged record.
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

 private:
  Address address_ = 0;
  Address eh_frame_ = 0;
  Bytes table_;
};

}  // namespace unspool
