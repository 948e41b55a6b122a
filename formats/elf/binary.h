#pragma once

#include "formats/elf/elf_file.h"
#include "formats/row_source.h"

namespace unspool {

// Where to look for a separate debug file.
struct DebugSearch {
  std::string file;  // this one, and no other
  std::vector<std::string> roots{"/usr/lib/debug"};
};

// A program or library, with its separate debug file and every source of rows in the two.
class Binary {
 public:
  explicit Binary(File file, const DebugSearch& search = {});

  const ElfFile& elf() const { return elf_; }
  const Arch& arch() const { return elf_.arch(); }
  const ElfFile* debug_file() const { return debug_file_.get(); }

  // Most precise first.
  std::span<const RowSource* const> sources() const { return source_pointers_; }

  // Those of both files, by address.
  const std::vector<Symbol>& symbols() const;

  // The best name for the function that holds `address`, or null.
  const Symbol* function_at(Address address) const;

  // The symbols with this name, with or without a version, mangled or not.
  std::vector<Symbol> find_symbols(std::string_view name) const;

  // A symbol without a size is taken to end with its entry, or else at the next symbol.
  Range extent_of(const Symbol& symbol) const;

 private:
  ElfFile elf_;
  std::unique_ptr<ElfFile> debug_file_;
  std::vector<std::unique_ptr<RowSource>> sources_;
  std::vector<const RowSource*> source_pointers_;
  mutable std::once_flag symbols_merged_;
  mutable std::vector<Symbol> merged_symbols_;
};

// The contents of `path`. "[vdso]" names the image that the kernel mapped into this process.
File open_input(const std::string& path);

}  // namespace unspool
