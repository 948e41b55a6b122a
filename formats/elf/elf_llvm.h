// Shared by the files that read ELF through LLVM.
#pragma once

#include <llvm/Object/ELF.h>

#include "formats/elf/elf_file.h"

namespace unspool {

// Both throw NotABinary, with what to pass instead, unless the file is ELF of a kind that we know.
unsigned word_size_of_elf(Bytes bytes);
const Arch& arch_of_elf(uint16_t machine, unsigned word_size);

// The description of a note, or empty.
Bytes find_note(Bytes notes, std::string_view owner, uint32_t type);

// The contents of a section of `file`.
File decompressed(const File& file, const Section& section, unsigned word_size);

struct ElfSymbol {
  std::string_view name;
  uint64_t value;
  uint64_t size;
  uint8_t type;
  uint8_t binding;
};

// Adds a defined symbol, unless it is of no interest.
void add_symbol(const Arch& arch, const ElfSymbol& symbol, std::vector<Symbol>& symbols);

template <class T>
T value_or_fail(llvm::Expected<T> result) {
  if (!result) fail("damaged ELF file: {}", toString(result.takeError()));
  return std::move(*result);
}

// LLVM insists on a final null byte, which Go's linker does not always write.
inline std::string_view string_at(std::string_view table, uint64_t offset) {
  // Longer than any real name; without a bound, unterminated strings cost quadratic time.
  constexpr size_t kLongestName = 1 << 16;
  const std::string_view rest = offset < table.size() ? table.substr(offset, kLongestName) : "";
  return rest.substr(0, rest.find('\0'));
}

template <class Layout>
std::string_view string_table(const llvm::object::ELFFile<Layout>& elf, uint32_t section) {
  if (section == 0) return {};
  return as_text(
      bytes_of(value_or_fail(elf.getSectionContents(*value_or_fail(elf.getSection(section))))));
}

template <class Layout>
llvm::object::ELFFile<Layout> parse_elf(Bytes bytes) {
  return value_or_fail(llvm::object::ELFFile<Layout>::create(as_text(bytes)));
}

}  // namespace unspool
