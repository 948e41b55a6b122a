// The records of a Breakpad file that lead from an address to the source.
#pragma once

#include <llvm/ADT/StringMap.h>

#include "formats/elf/source_lines.h"

namespace unspool {

class BreakpadLines {
 public:
  // Addresses are written as distances from `base`.
  BreakpadLines(const Binary& binary, Address base) : source_(binary), base_(base) {}

  // The INLINE and line records that follow the function's FUNC record.
  std::string records_of(Range function);

  // The FILE and INLINE_ORIGIN records that those so far refer to.
  std::string names() const { return files_.records + origins_.records; }

 private:
  struct Names {
    std::string_view keyword;
    llvm::StringMap<uint32_t> numbers{};
    std::string records{};

    uint32_t number_of(std::string_view name, bool is_symbol);
  };

  SourceLines source_;
  Address base_;
  Names files_{"FILE"};
  Names origins_{"INLINE_ORIGIN"};
};

}  // namespace unspool
