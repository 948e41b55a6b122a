// An ELF file of either class, taken apart so that it can be changed and written again.
//
// Whatever a segment holds stays where it is, byte for byte. The other sections are laid out afresh
// after it. Sections are only ever added, so every index in the file stays right.
#pragma once

#include <elf.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace unspool {

class ElfEditor {
 public:
  struct Section {
    std::string name;
    Elf64_Shdr header{};
    Bytes original{};
    std::optional<std::vector<uint8_t>> edited{};
    bool is_placed = false;  // its offset in the file is settled

    Bytes contents() const { return edited ? Bytes(*edited) : original; }
    std::vector<uint8_t>& edit();
  };

  // `file` outlives this.
  explicit ElfEditor(Bytes file);

  // In the 64-bit forms, whatever the file's class.
  Elf64_Ehdr header{};
  std::vector<Elf64_Phdr> segments;
  std::deque<Section> sections;

  // The start of the file, up to the end of what is placed in it.
  std::vector<uint8_t> image;

  // At its end, where no header accounts for them. They are not written again.
  uint64_t appended_bytes = 0;

  bool is_64_bit() const { return header.e_ident[EI_CLASS] == ELFCLASS64; }
  unsigned word_size() const { return is_64_bit() ? 8 : 4; }

  Section& section(size_t index);  // throws if there is none
  std::optional<size_t> find_section(std::string_view name) const;
  size_t add_section(const std::string& name, uint32_t type, uint64_t flags);  // word-aligned
  void rename(size_t index, const std::string& name);

  // Returns where the text starts in the string table.
  uint32_t add_string(size_t table, std::string_view text);

  // Gives a section that is not loaded new contents, without compression, or adds it.
  void set_debug_section(const std::string& name, std::vector<uint8_t> contents);

  std::vector<uint8_t> write() &&;

 private:
  void read_tables(Bytes file);
  void keep_segments(Bytes file);
  void place(Section& section);
};

}  // namespace unspool
