// A made-up process, as perf and the kernel would write it down. Real recordings and cores need
// privileges, and are too large to mutate well.
#pragma once

#include "formats/elf/elf_file.h"

namespace unspool::fuzz {

// Each has `library` mapped under its path, and a thread whose stack is full of addresses in it.
std::vector<std::string> recordings_of(const ElfFile& library);  // a file, a pipe, and compressed
std::string core_of(const ElfFile& library);

}  // namespace unspool::fuzz
