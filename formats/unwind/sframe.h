// SFrame, versions 1 to 3. It speaks of the CFA, the return address and the frame pointer, so in
// its rows the other callee-saved registers are undefined.
#pragma once

#include "formats/elf/elf_file.h"
#include "formats/row_source.h"

namespace unspool {

// Null if the file has none.
std::unique_ptr<RowSource> read_sframe(const ElfFile& elf);

}  // namespace unspool
