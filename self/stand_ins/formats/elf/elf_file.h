// In place of formats/elf/elf_file.h: a module that is loaded, and so already relocated. No
// compiler makes an FDE's address indirect, or relative to the text or the GOT.
#pragma once

#include "arch/arch.h"

namespace unspool {

struct Section {
  Range range;
};

struct Relocation {
  Address target;
};

// NOLINTBEGIN(readability-convert-member-functions-to-static): they stand for methods
struct ElfFile {
  const Arch& arch() const { return kThisArch; }
  bool position_independent() const { return false; }
  const Section* find_section(std::string_view /*name*/) const { return nullptr; }
  std::optional<uint64_t> dynamic_value(int64_t /*tag*/) const { return std::nullopt; }
  const Relocation* relocation_at(Address /*place*/) const { return nullptr; }
  std::optional<Address> pointer_at(Address /*place*/) const { return std::nullopt; }
};
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace unspool
