// DWARF call frame information, in .eh_frame and in .debug_frame.
#pragma once

#include "formats/elf/elf_file.h"
#include "formats/row_source.h"

namespace unspool {

// Each gives null if there is no such section, and throws if a CIE is corrupt. `holder` is `elf`
// itself or its separate debug file.
std::unique_ptr<RowSource> read_eh_frame(const ElfFile& elf);
std::unique_ptr<RowSource> read_debug_frame(const ElfFile& elf, const ElfFile& holder);

}  // namespace unspool
