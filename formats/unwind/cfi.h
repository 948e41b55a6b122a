// DWARF call frame information, in .eh_frame and in .debug_frame.
#pragma once

#include "formats/unwind/cfi_program.h"

namespace unspool {

// How a CIE or an FDE is laid out, for those who edit the section. All but `code` are offsets in
// it.
struct CfiRecord {
  Range place;
  const Cie* cie = nullptr;  // null if the record is itself a CIE, and then the rest is unset
  uint64_t cie_offset = 0;
  Range code{};
  uint64_t start_field = 0;
  uint64_t augmentation = 0;  // just past the code's length
  uint64_t lsda_field = 0;    // zero if it has none
  uint64_t instructions = 0;
};

// Every source of kind eh_frame or debug_frame is one of these.
class CfiSource : public RowSource {
 public:
  // In the order of the section, with the FDEs that describe no code. Throws if any is damaged.
  virtual std::vector<CfiRecord> records() const = 0;
  virtual PointerDecoder pointers(Address function = 0) const = 0;

 protected:
  using RowSource::RowSource;
};

// Each gives null if there is no such section, and throws if a CIE is corrupt. `holder` is `elf`
// itself or its separate debug file.
std::unique_ptr<RowSource> read_eh_frame(const ElfFile& elf);
std::unique_ptr<RowSource> read_debug_frame(const ElfFile& elf, const ElfFile& holder);

}  // namespace unspool
