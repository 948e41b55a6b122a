// One relocatable ELF file, as it is stored: nothing in it has an address yet.
#pragma once

#include "formats/elf/elf_file.h"

namespace unspool {

struct ObjectSection : Section {  // its range is from zero to its size when decompressed
  uint64_t alignment;
  uint32_t relocation_table = 0;  // the index of the section that holds its relocations

  bool is_loaded() const;
  bool is_code() const;
};

struct ObjectSymbol {
  static constexpr uint32_t kUndefined = 0;  // also of a common symbol
  static constexpr uint32_t kAbsolute = UINT32_MAX;

  std::string_view name;
  uint64_t value;
  uint64_t size;
  uint32_t section;
  uint8_t type;
  uint8_t binding;
};

struct ObjectRelocation {
  uint64_t offset;
  uint32_t type;
  uint32_t symbol;
  std::optional<int64_t> addend;  // nothing if it is stored at the place
};

class ObjectFile {
 public:
  // Throws NotABinary if the file is sound, but is not machine code for an architecture we know.
  explicit ObjectFile(File file);

  const File& file() const { return file_; }
  const Arch& arch() const { return *arch_; }

  // Both by their index in the file.
  std::span<const ObjectSection> sections() const { return sections_; }
  std::span<const ObjectSymbol> symbols() const { return symbols_; }

  File contents_of(uint32_t section) const;  // decompressed
  std::vector<ObjectRelocation> relocations_of(uint32_t section) const;

 private:
  template <class Layout>
  void read();
  template <class Layout>
  std::vector<ObjectRelocation> read_relocations(const ObjectSection& table) const;

  File file_;
  const Arch* arch_ = nullptr;
  std::vector<ObjectSection> sections_;
  std::vector<ObjectSymbol> symbols_;
};

// Whether the file starts as a relocatable ELF file does.
bool is_object_file(Bytes start);

}  // namespace unspool
