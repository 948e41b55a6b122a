// The debug sections of one file, as LLVM reads them.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFContext.h>

#include "formats/elf/elf_file.h"

namespace unspool {

// A section that is missing or damaged is empty.
class DwarfFile {
 public:
  explicit DwarfFile(const ElfFile& holder);

  // For what has no addresses of its own: a .dwo file, a package of those, or the file in which dwz
  // keeps what several binaries share. Throws if it is not ELF.
  explicit DwarfFile(const File& file);

  struct Span {
    Range range;
    uint64_t unit;  // its offset
  };

  // The code of each compile unit, by address. Where several claim the same, the first has it.
  std::vector<Span> read_spans();

  llvm::DWARFUnit* split_unit(uint64_t id);  // null if it has none that is sound

  llvm::DWARFContext& context() { return *context_; }
  Bytes section(std::string_view name) const;  // "line" for .debug_line
  Bytes build_id() const { return build_id_; }

 private:
  void read(std::span<const Section> sections, unsigned word_size,
            llvm::function_ref<File(const Section&)> contents_of);

  std::vector<File> contents_;
  llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>> sections_;
  std::unique_ptr<llvm::DWARFContext> context_;
  Bytes build_id_;
  std::optional<bool> is_searchable_;  // for split units
};

}  // namespace unspool
