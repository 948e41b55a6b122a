#include "arch/dwarf_names.h"

#include <elf.h>

namespace unspool {
namespace {

// Registers with consecutive DWARF numbers and consecutive names.
struct Bank {
  uint16_t elf_machine;
  unsigned first_dwarf;
  unsigned count;
  std::string_view prefix;
  unsigned first_index = 0;
};

constexpr std::array<Bank, 8> kBanks{{{EM_X86_64, 17, 16, "xmm"},
                                      {EM_X86_64, 67, 16, "xmm", 16},
                                      {EM_X86_64, 118, 8, "k"},
                                      {EM_AARCH64, 64, 32, "d"},
                                      {EM_RISCV, 32, 8, "ft"},
                                      {EM_RISCV, 42, 8, "fa"},
                                      {EM_RISCV, 60, 4, "ft", 8},
                                      {EM_RISCV, 96, 32, "v"}}};

}  // namespace

std::string dwarf_register_name(const Arch& arch, unsigned number) {
  if (const std::optional<Register> reg = arch.from_dwarf(number))
    return std::string(arch.name_of(*reg));
  for (const Bank& bank : kBanks) {
    if (bank.elf_machine == arch.elf_machine && number - bank.first_dwarf < bank.count)
      return fmt::format("{}{}", bank.prefix, number - bank.first_dwarf + bank.first_index);
  }
  return fmt::format("dwarf{}", number);
}

}  // namespace unspool
