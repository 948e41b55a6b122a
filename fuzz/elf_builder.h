// Writes ELF files that no linker would, for fuzz targets and tests.
#pragma once

#include <elf.h>

#include "arch/arch.h"
#include "base/file.h"

namespace unspool::fuzz {

// Each one that is allocated gets a segment of its own.
struct SectionPlan {
  std::string name;
  Address address;
  std::string contents;
  uint64_t flags = SHF_ALLOC;
  uint32_t type = SHT_PROGBITS;
  uint32_t other_segment = PT_NULL;  // a second segment that covers it
};

struct SymbolPlan {
  std::string name;
  Address address;
  uint64_t size;
  uint8_t info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
};

struct ElfPlan {
  const Arch* arch;
  std::vector<SectionPlan> sections{};
  std::vector<SymbolPlan> symbols{};
  bool position_independent = true;
};

std::string build_elf(const ElfPlan& plan);

// In a block of exactly its size, so that a sanitizer sees any read past the end.
File file_in_memory(std::string_view contents);

template <class T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace unspool::fuzz
