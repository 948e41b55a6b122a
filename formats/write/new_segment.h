// Room for new tables in a linked file, where nothing that is loaded may move.
//
// They go in a read-only segment after all the others. The table of program headers needs more
// entries, and has no room to grow, so it moves to one more.
#pragma once

#include "base/address.h"
#include "formats/write/elf_editor.h"

namespace unspool {

// How the file comes to be in memory.
enum class Loading : uint8_t { library, program, dynamic_linker };

struct NewSection {
  std::string name;
  uint32_t type;
  uint32_t segment_type;  // of the program header that names it, or PT_NULL
  uint64_t size;
  uint64_t offset = 0;  // these two are filled in
  Address address = 0;
};

// Makes room for the sections, and fills it with zeros. An older section of the same name
// stays where it is, as ".old" and that name. None is below `lowest`. Returns whether the program
// headers are as far from the ELF header in memory as they are in the file.
bool add_segments(ElfEditor& elf, Loading loading, Address lowest, std::span<NewSection> sections);

}  // namespace unspool
