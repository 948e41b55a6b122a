// Runs while unspool is built. It prints each Arch as the constant that stand_ins/arch/arch.h
// wants, since the real one allocates.
#include <fmt/format.h>

#include <iostream>

#include "compiler/opcode.h"

namespace unspool {
namespace {

std::string array(std::string_view type, std::string_view name, const auto& items) {
  std::string text =
      fmt::format("inline constexpr std::array<{}, {}> {}{{", type, items.size(), name);
  for (const uint32_t item : items) text += fmt::format("{}U,", item);
  return text + "};\n";
}

std::string constant(const auto& optional) {
  return optional ? std::to_string(*optional) : "std::nullopt";
}

std::string constant(const Location& location) {
  return fmt::format("{{Location::Kind({}), {}, 0, {}}}", std::to_underlying(location.kind),
                     location.base, location.offset);
}

std::string describe_trampolines(const Arch& arch) {
  std::string text;
  std::string list;
  for (size_t index = 0; index < arch.signal_trampolines.size(); ++index) {
    const SignalTrampoline& trampoline = arch.signal_trampolines[index];
    const Bytes code = bytes_of(trampoline.code);
    Lowered rule;
    lower(arch, {}, arch.signal_trampoline_row(0, code)->row, rule);
    text += array("uint8_t", fmt::format("kCode{}", index), code);
    text += array("uint32_t", fmt::format("kRule{}", index), rule.words());
    list +=
        fmt::format("SignalTrampoline{{kCode{0}, {1}, kRule{0}}},", index, trampoline.holds_for);
  }
  return text + fmt::format("inline constexpr std::array kTrampolines{{{}}};\n", list);
}

std::string describe(const Arch& arch) {
  std::vector<uint8_t> numbers;
  for (const Register reg : arch.general()) numbers.push_back(arch.registers[reg].dwarf);
  const std::string macro = arch.name == "riscv64" ? "__riscv" : fmt::format("__{}__", arch.name);
  return fmt::format("#ifdef {}\n", macro) + array("uint8_t", "kByDwarf", arch.by_dwarf) +
         array("uint8_t", "kDwarfNumbers", numbers) + describe_trampolines(arch) +
         fmt::format(
             "inline constexpr Arch kThisArch{{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}U, {}, "
             "{}, "
             "{}, {}, kByDwarf, kDwarfNumbers, kTrampolines}};\n#endif\n",
             arch.elf_machine, arch.word_size, arch.instruction_alignment, arch.general_count,
             arch.frame_pointer_count, arch.frame_record.link, arch.has_thumb,
             arch.signs_return_addresses, arch.throws_by_exidx, arch.scalable_vectors.granule_bytes,
             arch.code_address_mask, constant(arch.dwarf_vector_granules),
             constant(arch.link_register), constant(arch.entry_cfa), constant(arch.entry_ra));
}

}  // namespace
}  // namespace unspool

int main() {
  for (const unspool::Arch* arch : unspool::all_archs()) std::cout << unspool::describe(*arch);
  return std::cout.flush() ? 0 : 1;
}
