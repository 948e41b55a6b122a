// Debug information through LLVM, which was written for what compilers emit and not for damage.
//
// DWARFContext's own queries by address follow a null entry when abbreviations are missing, and
// open whatever path a unit gives for its .dwo file. So callers get only a unit whose entry parses
// and a line table whose header does, and keep off getLineInfoForAddress,
// getInliningInfoForAddress, getInlinedChainForAddress and getNonSkeletonUnitDIE.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFContext.h>

#include "formats/elf/elf_file.h"

namespace unspool {

// Not for sharing between threads.
class DwarfContext {
 public:
  explicit DwarfContext(const ElfFile& holder);

  // Each is null where there is none, or it is damaged.
  llvm::DWARFUnit* unit_at(Address address);
  const llvm::DWARFDebugLine::LineTable* line_table_of(llvm::DWARFUnit& unit);

  // The whole path of the file that has this number in the unit, or empty.
  const std::string& file_of(llvm::DWARFUnit& unit, uint64_t number);

 private:
  std::vector<File> contents_;
  llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>> sections_;
  Bytes line_section_;
  std::unique_ptr<llvm::DWARFContext> context_;
  llvm::DenseMap<const llvm::DWARFUnit*, const llvm::DWARFDebugLine::LineTable*> line_tables_;
  std::map<std::pair<const llvm::DWARFUnit*, uint64_t>, std::string> files_;
};

// Of a function or an inlined call: its mangled name, or else its plain one, or empty.
std::string_view function_name_of(const llvm::DWARFDie& entry);

}  // namespace unspool
