#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// Throws, with the reason, if something vouches for the file's bytes, so that it would no longer
// load once they changed.
void refuse_signed(const File& file, const ElfFile& elf);

}  // namespace unspool
