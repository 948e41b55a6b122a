#include "arch/arch.h"

#include <algorithm>

namespace unspool {

Arch complete(Arch arch) {
  const auto number = [&](uint16_t dwarf, Register reg) {
    if (dwarf >= arch.by_dwarf.size()) arch.by_dwarf.resize(dwarf + 1, kNoRegister);
    arch.by_dwarf[dwarf] = reg;
  };
  for (const Register reg : arch.all()) {
    number(arch.registers[reg].dwarf, reg);
    number(arch.registers[reg].older_dwarf, reg);
    if (arch.registers[reg].callee_saved) arch.callee_saved.insert(reg);
  }
  number(arch.dwarf_pc, kPc);
  arch.link_register = arch.find_register(arch.link_register_name);
  arch.shadow_stack_pointer = arch.find_register(arch.shadow_stack_name);
  if (arch.link_register) {
    arch.entry_cfa = Location::value(kSp);
    arch.entry_ra = Location::value(*arch.link_register);
  } else {
    arch.entry_cfa = Location::value(kSp, arch.word_size);
    arch.entry_ra = Location::memory(kCfa, -arch.word_size);
  }
  for (const auto& [names, order] : {std::pair(&arch.perf_registers, &arch.perf_order),
                                     {&arch.core_registers, &arch.core_order},
                                     {&arch.signal_registers, &arch.signal_order}}) {
    for (const std::string_view name : *names)
      order->push_back(arch.find_register(name).value_or(kNoRegister));
  }
  return arch;
}

std::optional<Register> Arch::find_register(std::string_view register_name) const {
  if (register_name == pc_name) return kPc;
  const auto found = std::ranges::find(registers, register_name, &RegisterInfo::name);
  if (found == registers.end()) return std::nullopt;
  return found - registers.begin();
}

std::string_view Arch::name_of(Register reg) const {
  if (reg == kCfa) return "cfa";
  if (reg == kPc) return pc_name;
  if (reg >= registers.size()) fail("{} has no register with index {}", name, reg);
  return registers[reg].name;
}

std::span<const Mode> Arch::modes() const {
  static constexpr std::array kModes{Mode::alternate, Mode::standard};
  return std::span(kModes).last(has_thumb ? 2 : 1);
}

bool Arch::is_entry_row(const Row& row) const {
  if (row.cfa != entry_cfa || row.ra != entry_ra || row.signed_ra) return false;
  for (const Register reg : row.moved() & callee_saved) {
    if (row[reg].kind != Location::Kind::undefined) return false;
  }
  return true;
}

Row Arch::entry_row() const {
  Row row;
  row.cfa = entry_cfa;
  row.ra = entry_ra;
  return row;
}

const SignalTrampoline* Arch::find_trampoline(Bytes code) const {
  for (const SignalTrampoline& trampoline : signal_trampolines) {
    if (as_text(code).starts_with(trampoline.code)) return &trampoline;
  }
  return nullptr;
}

std::optional<RangedRow> Arch::signal_trampoline_row(Address address, Bytes code) const {
  const SignalTrampoline* trampoline = find_trampoline(code);
  if (trampoline == nullptr) return std::nullopt;
  Row row;
  row.signal_frame = true;
  int64_t offset = trampoline->registers_offset;
  for (const Register reg : signal_order) {
    const Location slot = Location::memory(kSp, std::exchange(offset, offset + word_size));
    if (reg == kPc) {
      row.ra = slot;
    } else if (reg == kSp) {
      row.cfa = slot;
    } else if (reg != kNoRegister) {
      row.set(reg, slot);
    }
  }
  return RangedRow{{address, address + trampoline->holds_for}, row};
}

size_t Arch::padding_length(Bytes code) const {
  std::string_view rest = as_text(code);
  while (!rest.empty()) {
    const auto found = std::ranges::find_if(padding, [&](std::string_view filler) {
      return filler[0] == rest[0] && rest.starts_with(filler);
    });
    if (found == padding.end()) break;
    const size_t run = found->size() == 1 ? rest.find_first_not_of(rest[0]) : found->size();
    rest.remove_prefix(std::min(run, rest.size()));
  }
  return code.size() - rest.size();
}

std::span<const Arch* const> all_archs() {
  static const std::array archs{&x86_64_arch(), &i386_arch(), &aarch64_arch(), &arm_arch(),
                                &riscv64_arch()};
  return archs;
}

const Arch* find_arch(std::string_view name) {
  for (const Arch* arch : all_archs()) {
    if (arch->name == name || std::ranges::count(arch->uname_names, name) > 0) return arch;
  }
  return nullptr;
}

const Arch* find_arch(uint16_t elf_machine, unsigned word_size) {
  for (const Arch* arch : all_archs()) {
    if (arch->elf_machine == elf_machine && arch->word_size == word_size) return arch;
  }
  return nullptr;
}

std::string to_string(const Arch& arch, const Location& location, Register reg) {
  switch (location.kind) {
    case Location::Kind::same: return std::string(arch.name_of(reg));
    case Location::Kind::undefined: return "undefined";
    case Location::Kind::opaque: return fmt::format("<{}>", name_of(location.why_opaque()));
    default: break;
  }
  std::string text(arch.name_of(location.base));
  const bool in_memory = location.reads_memory();
  if (in_memory || location.offset != 0) text += fmt::format("{:+}", location.offset);
  if (location.vector_granules != 0) text += fmt::format("{:+}*vg", location.vector_granules);
  if (location.has_index())
    text += fmt::format("{:+}*{}", location.scale, arch.name_of(location.index));
  if (in_memory) text = fmt::format("[{}]", text);
  if (location.kind == Location::Kind::plus_slot)
    text = fmt::format("{}+{}", arch.name_of(location.base), text);
  if (location.addend != 0) text += fmt::format("{:+}", location.addend);
  return text;
}

std::string_view describe_signature(bool is_signed, SigningKey key) {
  if (!is_signed) return "";
  if (key == SigningKey::b) return " (signed with key B)";
  return key == SigningKey::unusable ? " (signed, but not with key A or B and the CFA)"
                                     : " (signed)";
}

std::string describe_row(const Arch& arch, const Row& row, RegisterSet shown) {
  if (row.outermost()) return "end of stack";
  if (row.cfa.kind == Location::Kind::opaque) {
    return fmt::format("unsupported: {}", name_of(row.cfa.why_opaque()));
  }
  std::string text =
      fmt::format("{}cfa={} ra={}{}", row.signal_frame ? "signal " : "", to_string(arch, row.cfa),
                  to_string(arch, row.ra), describe_signature(row.signed_ra, row.key));
  for (const Register reg : row.moved() & (shown | RegisterSet::of(kSp))) {
    text += fmt::format(" {}={}", arch.name_of(reg), to_string(arch, row[reg]));
  }
  return text;
}

}  // namespace unspool
