// Local symbols come before the others, so to add one changes the number of every global symbol,
// wherever the file uses it.
#include "formats/write/object_editor.h"

#include <algorithm>

#include "formats/write/elf_records.h"

namespace unspool {
namespace {

// LLVM's list of the symbols whose addresses matter.
constexpr uint32_t kAddressSignificanceType = 0x6fff4c03;
constexpr uint32_t kCompactRelocationsType = 0x40000014;

bool is_relocation_table(const Elf64_Shdr& section) {
  return section.sh_type == SHT_REL || section.sh_type == SHT_RELA;
}

}  // namespace

ObjectEditor::ObjectEditor(Bytes file) : elf(file) {
  for (size_t i = 0; i < elf.sections.size(); ++i) {
    const uint32_t type = elf.sections[i].header.sh_type;
    if (type == SHT_SYMTAB) symbol_table_ = i;
    if (type == SHT_SYMTAB_SHNDX || type == kCompactRelocationsType)
      fail("its section {} is of a kind that cannot be rewritten", elf.sections[i].name);
  }
  if (symbol_table_ == 0) fail("it has no symbol table");
  const ElfEditor::Section& table = elf.sections[symbol_table_];
  for (ByteReader in(table.original); !in.done();)
    symbols_.push_back(read_record<Elf64_Sym>(in, elf.is_64_bit()));
  old_count_ = symbols_.size();
  old_locals_ = table.header.sh_info;
  if (old_locals_ == 0 || old_locals_ > old_count_) fail("damaged ELF file: its symbol table");
  for (uint32_t i = 0; i < old_locals_; ++i) {
    if (ELF64_ST_TYPE(symbols_[i].st_info) == STT_SECTION)
      section_symbols_.emplace(symbols_[i].st_shndx, i);
  }
}

uint32_t ObjectEditor::add_local(uint32_t name, uint8_t type, uint32_t section, uint64_t offset) {
  Elf64_Sym& symbol = symbols_.emplace_back();
  symbol.st_name = name;
  symbol.st_info = ELF64_ST_INFO(STB_LOCAL, type);
  symbol.st_shndx = section;
  symbol.st_value = offset;
  return symbols_.size() - 1;
}

uint32_t ObjectEditor::symbol_of_section(uint32_t section) {
  uint32_t& index = section_symbols_[section];
  if (index == 0) index = add_local(0, STT_SECTION, section, 0);
  return index;
}

uint32_t ObjectEditor::label_at(uint32_t section, uint64_t offset) {
  // Linkers drop a label with this name, which is the one that GNU as gives to its own.
  if (!label_name_)
    label_name_ = elf.add_string(elf.sections[symbol_table_].header.sh_link, ".L0 ");
  uint32_t& index = labels_[{section, offset}];
  if (index == 0) index = add_local(*label_name_, STT_NOTYPE, section, offset);
  return index;
}

void ObjectEditor::move_symbols(uint32_t section, uint64_t offset, uint64_t distance) {
  for (Elf64_Sym& symbol : symbols_) {
    if (symbol.st_shndx == section && symbol.st_value >= offset &&
        ELF64_ST_TYPE(symbol.st_info) != STT_SECTION)
      symbol.st_value += distance;
  }
}

std::optional<size_t> ObjectEditor::find_table(uint32_t section) const {
  for (size_t i = 0; i < elf.sections.size(); ++i) {
    const Elf64_Shdr& header = elf.sections[i].header;
    if (is_relocation_table(header) && header.sh_info == section) return i;
  }
  return std::nullopt;
}

bool ObjectEditor::stores_addends_in_place(uint32_t section) const {
  const std::optional<size_t> table = find_table(section);
  return table ? elf.sections[*table].header.sh_type == SHT_REL : !elf.is_64_bit();
}

std::vector<ObjectEditor::Relocation> ObjectEditor::read_table(
    const ElfEditor::Section& table) const {
  const unsigned word = elf.word_size();
  std::vector<Relocation> relocations;
  for (ByteReader in(table.original); !in.done();) {
    Relocation& each = relocations.emplace_back();
    each.offset = in.sized(word);
    const uint64_t info = in.sized(word);
    each.type = elf.is_64_bit() ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
    each.symbol = elf.is_64_bit() ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
    if (table.header.sh_type == SHT_RELA) each.addend = sign_extend(in.sized(word), word * 8);
  }
  return relocations;
}

void ObjectEditor::write_table(ElfEditor::Section& table,
                               std::span<const Relocation> relocations) const {
  const unsigned word = elf.word_size();
  table.edit().clear();
  ByteWriter out(table.edit());
  for (const Relocation& each : relocations) {
    const uint64_t symbol = final_index(each.symbol);
    out.sized(each.offset, word);
    out.sized(elf.is_64_bit() ? ELF64_R_INFO(symbol, each.type) : ELF32_R_INFO(symbol, each.type),
              word);
    if (table.header.sh_type == SHT_RELA) out.sized(each.addend, word);
  }
}

std::vector<ObjectEditor::Relocation> ObjectEditor::relocations_of(uint32_t section) const {
  const std::optional<size_t> table = find_table(section);
  return table ? read_table(elf.sections[*table]) : std::vector<Relocation>();
}

void ObjectEditor::set_relocations(uint32_t section, std::vector<Relocation> relocations) {
  std::optional<size_t> table = find_table(section);
  if (!table) {
    const bool in_place = stores_addends_in_place(section);
    const unsigned words = in_place ? 2 : 3;
    table = elf.add_section((in_place ? ".rel" : ".rela") + elf.section(section).name,
                            in_place ? SHT_REL : SHT_RELA, SHF_INFO_LINK);
    Elf64_Shdr& header = elf.section(*table).header;
    header.sh_link = symbol_table_;
    header.sh_info = section;
    header.sh_entsize = uint64_t{words} * elf.word_size();
  }
  // Linkers read those of .eh_frame in step with its records.
  std::ranges::stable_sort(relocations, {}, &Relocation::offset);
  new_tables_[*table] = std::move(relocations);
}

uint32_t ObjectEditor::final_index(uint64_t symbol) const {
  if (symbol < old_locals_) return symbol;
  if (symbol < old_count_) return symbol + (symbols_.size() - old_count_);
  return old_locals_ + (symbol - old_count_);
}

void ObjectEditor::renumber_in(ElfEditor::Section& section) const {
  if (is_relocation_table(section.header)) {
    write_table(section, read_table(section));
  } else if (section.header.sh_type == SHT_GROUP) {
    section.header.sh_info = final_index(section.header.sh_info);
  } else if (section.header.sh_type == kAddressSignificanceType) {
    section.edit().clear();
    for (ByteReader in(section.original); !in.done();)
      ByteWriter(section.edit()).uleb(final_index(in.uleb()));
  }
}

std::vector<uint8_t> ObjectEditor::write() && {
  for (size_t i = 0; i < elf.sections.size(); ++i) {
    ElfEditor::Section& section = elf.sections[i];
    if (const auto table = new_tables_.find(i); table != new_tables_.end()) {
      write_table(section, table->second);
    } else if (section.header.sh_link == symbol_table_) {
      renumber_in(section);
    }
  }
  ElfEditor::Section& table = elf.sections[symbol_table_];
  table.header.sh_info = old_locals_ + (symbols_.size() - old_count_);
  std::rotate(symbols_.begin() + old_locals_, symbols_.begin() + old_count_, symbols_.end());
  table.edit().clear();
  for (const Elf64_Sym& symbol : symbols_)
    write_record(ByteWriter(table.edit()), symbol, elf.is_64_bit());
  return std::move(elf).write();
}

}  // namespace unspool
