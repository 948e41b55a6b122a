// The call-site table of a language-specific data area, as C, C++ and Rust compilers write it.
#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// Those that have a landing pad, by address. Throws if the table is corrupt.
std::vector<CallSite> read_call_sites(const ElfFile& elf, Address lsda, Range function);

}  // namespace unspool
