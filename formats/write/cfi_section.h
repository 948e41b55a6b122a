// Editing .eh_frame or .debug_frame.
//
// No record moves. An FDE that is replaced is overwritten with a CIE that nothing uses, and all new
// records go at the end. So what is not repaired keeps its bytes, and in an object its relocations
// and symbols keep their offsets.
#pragma once

#include "formats/write/cfi_rules.h"
#include "formats/write/fixup.h"

namespace unspool {

// An FDE to be written.
struct NewFde {
  Range code;
  CfiBasis basis;
  std::vector<CfiStep> steps{};
  bool is_signal_frame = false;
  bool signs_with_key_b = false;
  const CfiRecord* replaces = nullptr;  // and takes its personality routine and its LSDA
};

// A section as it was.
struct OldCfi {
  Source kind;
  Bytes bytes{};
  std::span<const CfiRecord> records{};
  uint64_t base = 0;  // what `records` count from, as an offset in the sections of a whole archive
};

struct EditedCfi {
  // Bytes that may hold pointers, and stand at `to` as well. Offsets are in the section itself.
  struct Copy {
    Range from;
    uint64_t to;
  };
  struct Added {
    Range code;
    uint64_t offset;
  };

  Table table;  // without a final terminator
  std::vector<Copy> copies;
  std::vector<Range> retired;  // the FDEs that were replaced, in order
  std::vector<Added> added;    // and those that were written
  uint64_t old_end = 0;        // of the last of the old records
};

EditedCfi edit_cfi(const Arch& arch, const OldCfi& old, std::span<const NewFde* const> fdes,
                   bool code_may_shrink = false);

}  // namespace unspool
