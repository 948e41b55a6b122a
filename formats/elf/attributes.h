#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// See Program::extensions(). Attributes that are missing or damaged name none.
std::vector<std::string> read_extensions(const ElfFile& elf);

}  // namespace unspool
