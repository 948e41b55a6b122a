// What a linked file remembers of where its parts came from, short of debug information.
#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

// A local symbol, and the name in the STT_FILE symbol that comes before it in the table.
struct LocalSymbol {
  Address address;
  std::string_view file;

  // An assembler names no file unless it is told to. GNU ld then names the object, but other
  // linkers leave its symbols after the name of whichever file came before.
  bool is_certain = false;
};

// By address. A global symbol says nothing of its file. Empty if the table is damaged.
std::vector<LocalSymbol> read_local_symbols(const ElfFile& elf);

// The compilers that have signed .comment, each once: "GCC 12.2.0".
std::vector<std::string> read_compilers(const ElfFile& elf);

}  // namespace unspool
