#include "report/tables/arch.h"

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"

namespace unspool {
namespace {

using Names = std::vector<std::string_view>;

Names names_in(const Arch& arch, RegisterSet set) {
  Names names;
  for (const Register reg : set) names.push_back(arch.name_of(reg));
  return names;
}

void write_names(Json& json, const char* key, const Names& names) {
  json.attributeArray(key, [&] {
    for (const std::string_view name : names) json.value(name.empty() ? nullptr : json_text(name));
  });
}

void write_fields(Json& json, const Arch& arch) {
  json.attribute("arch", json_text(arch.name));
  write_names(json, "uname", arch.uname_names);
  json.attribute("elf_machine", arch.elf_machine);
  json.attribute("word_size", arch.word_size);
  json.attribute("instruction_alignment", arch.instruction_alignment);
  json.attribute("stack_alignment", arch.stack_alignment);
  json.attribute("red_zone", arch.red_zone);
  json.attribute("sp", json_text(arch.name_of(kSp)));
  write_names(json, "frame_pointers", names_in(arch, arch.frame_pointers()));
  json.attribute("link_register",
                 arch.link_register ? json_text(arch.link_register_name) : nullptr);
  write_names(json, "callee_saved", names_in(arch, arch.callee_saved));
  json.attributeObject("dwarf_numbers", [&] {
    for (const RegisterInfo& reg : arch.registers) json.attribute(reg.name, reg.dwarf);
    json.attribute(arch.pc_name, arch.dwarf_pc);
  });
  json.attributeObject("entry_row", [&] {
    json.attribute("cfa", to_string(arch, arch.entry_row().cfa));
    json.attribute("ra", to_string(arch, arch.entry_row().ra));
  });
  json.attribute("perf_mask", hex(arch.perf_mask));
  write_names(json, "perf_registers", arch.perf_registers);
  json.attribute("core_registers_offset", arch.core_registers_offset);
  write_names(json, "core_registers", arch.core_registers);
  write_names(json, "signal_registers", arch.signal_registers);
}

}  // namespace

std::string as_json(const Arch& arch) {
  return json_line([&](Json& json) { write_fields(json, arch); });
}

std::string as_text(const Arch& arch) {
  const auto line = [](std::string_view label, const auto& value) {
    return fmt::format("  {:<18}{}\n", label, value);
  };
  const auto list = [&](std::string_view label, Names names) {
    std::ranges::replace(names, "", "-");
    return line(label, fmt::to_string(fmt::join(names, " ")));
  };
  std::vector<std::string> numbers;
  for (const RegisterInfo& reg : arch.registers)
    numbers.push_back(fmt::format("{}={}", reg.name, reg.dwarf));
  return fmt::format("{}\n", arch.name) + list("uname", arch.uname_names) +
         line("ELF machine", arch.elf_machine) + line("word size", arch.word_size) +
         line("stack pointer", arch.name_of(kSp)) +
         list("frame pointers", names_in(arch, arch.frame_pointers())) +
         list("link register", {arch.link_register_name}) +
         list("callee-saved", names_in(arch, arch.callee_saved)) + line("red zone", arch.red_zone) +
         line("entry row", describe_row(arch, arch.entry_row(), {})) +
         list("DWARF numbers", {numbers.begin(), numbers.end()}) +
         line("perf mask", hex(arch.perf_mask)) + list("perf order", arch.perf_registers) +
         list("core order", arch.core_registers) + list("signal order", arch.signal_registers);
}

}  // namespace unspool
