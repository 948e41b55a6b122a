// Debug information through LLVM, which was written for what compilers emit and not for damage.
//
// DWARFContext's own queries by address read whatever they meet, and open whatever path a unit
// gives for its .dwo file. So callers get only what has passed dwarf_guards.h, and keep off those
// queries, getAttributeValueAsReferencedDie and getNonSkeletonUnitDIE.
#pragma once

#include <map>

#include "formats/elf/binary.h"
#include "formats/elf/dwarf_file.h"

namespace unspool {

// Not for sharing between threads.
class DwarfContext {
 public:
  // `holder` is the binary's own file, or its debug file.
  DwarfContext(const Binary& binary, const ElfFile& holder, DebugSearch search);

  // Each is null where there is none, or it is damaged.
  llvm::DWARFUnit* unit_at(Address address);
  const llvm::DWARFDebugLine::LineTable* line_table_of(llvm::DWARFUnit& unit);

  // With -gsplit-dwarf, a unit is a skeleton that has only its lines, and its entries are in a .dwo
  // file. This gives that unit if it can be found, and otherwise `unit`.
  llvm::DWARFUnit& entries_of(llvm::DWARFUnit& unit);

  // Whether its entries after the first may be read. `unit` may be null.
  bool can_read(llvm::DWARFUnit* unit);

  // The whole path of the file that has this number in the unit, or empty.
  const std::string& file_of(llvm::DWARFUnit& unit, uint64_t number);

  // These two follow dwz into its shared file, and give an empty text where there is none.
  std::string_view text_of(const llvm::DWARFDie& entry, llvm::ArrayRef<llvm::dwarf::Attribute> any);

  // Of a function or an inlined call: its mangled name, or else its plain one.
  std::string_view function_name_of(llvm::DWARFDie entry);

 private:
  llvm::DWARFDie follow(llvm::DWARFUnit& from, const llvm::DWARFFormValue& reference);
  DwarfFile* open(const std::string& path);
  DwarfFile* shared_file();
  llvm::DWARFUnit* find_split_unit(llvm::DWARFUnit& skeleton);

  const Binary& binary_;
  const ElfFile& holder_;
  DebugSearch search_;
  DwarfFile file_;
  std::map<std::string, std::unique_ptr<DwarfFile>> others_;  // by path; null if unreadable
  std::optional<DwarfFile*> shared_;
  std::optional<std::vector<DwarfFile::Span>> spans_;
  std::map<uint64_t, llvm::DWARFUnit*> units_;  // by offset
  llvm::DenseMap<const llvm::DWARFUnit*, bool> readable_;
  llvm::DenseMap<const llvm::DWARFUnit*, llvm::DWARFUnit*> split_units_;
  llvm::DenseMap<const llvm::DWARFUnit*, const llvm::DWARFDebugLine::LineTable*> line_tables_;
  std::map<std::pair<const llvm::DWARFUnit*, uint64_t>, std::string> files_;
};

}  // namespace unspool
