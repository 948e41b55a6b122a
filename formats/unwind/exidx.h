// The ARM exception tables, .ARM.exidx and .ARM.extab (EHABI).
#pragma once

#include "formats/elf/elf_file.h"
#include "formats/row_source.h"

namespace unspool {

// Null if the file has no such table. EXIDX_CANTUNWIND entries are left out.
std::unique_ptr<RowSource> read_exidx(const ElfFile& elf);

}  // namespace unspool
