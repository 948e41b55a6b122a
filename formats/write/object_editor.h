// Changing the relocations of an object file, and adding the symbols that they need.
#pragma once

#include <map>

#include "formats/write/elf_editor.h"

namespace unspool {

class ObjectEditor {
 public:
  struct Relocation {
    uint64_t offset;
    uint32_t type;
    uint32_t symbol;
    int64_t addend = 0;  // unused where the table keeps it at the place
  };

  explicit ObjectEditor(Bytes file);

  ElfEditor elf;

  // Each gives a local symbol, and adds it if need be. A linker that shortens code moves the labels
  // in it, but not the addend of a section's symbol.
  uint32_t symbol_of_section(uint32_t section);
  uint32_t label_at(uint32_t section, uint64_t offset);

  // Adds `distance` to the symbols that are at `offset` in the section, or after it.
  void move_symbols(uint32_t section, uint64_t offset, uint64_t distance);

  bool stores_addends_in_place(uint32_t section) const;
  std::vector<Relocation> relocations_of(uint32_t section) const;
  void set_relocations(uint32_t section, std::vector<Relocation> relocations);

  std::vector<uint8_t> write() &&;

 private:
  std::optional<size_t> find_table(uint32_t section) const;
  std::vector<Relocation> read_table(const ElfEditor::Section& table) const;
  void write_table(ElfEditor::Section& table, std::span<const Relocation> relocations) const;
  uint32_t add_local(uint32_t name, uint8_t type, uint32_t section, uint64_t offset);
  uint32_t final_index(uint64_t symbol) const;
  void renumber_in(ElfEditor::Section& section) const;

  size_t symbol_table_ = 0;
  uint32_t old_locals_ = 0;
  uint32_t old_count_ = 0;
  std::vector<Elf64_Sym> symbols_;  // the new ones are last, until the file is written
  std::map<uint32_t, uint32_t> section_symbols_;
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> labels_;
  std::optional<uint32_t> label_name_;
  std::map<size_t, std::vector<Relocation>> new_tables_;
};

}  // namespace unspool
