// A binary without its headers, so that mutations land on code and tables, and may change their
// lengths: a byte for the architecture, then parts that a separator divides. Each part is a section
// or a symbol, and starts with a byte that says which and with its address.
#pragma once

#include "formats/elf/binary.h"
#include "fuzz/elf_builder.h"

namespace unspool::fuzz {

// The named sections of `elf`, and its symbols if ".symtab" is among the names.
std::string pack(const ElfFile& elf, const std::vector<std::string_view>& names);

// Makes an ELF file of any bytes at all.
ElfPlan unpack_plan(Bytes packed);
inline File unpack(Bytes packed) { return file_in_memory(build_elf(unpack_plan(packed))); }

}  // namespace unspool::fuzz
