#include "loader/process_record.h"

namespace unspool {

uwt_process process_record(const Arch& arch, const Arch& kernel) {
  if (&arch != &kernel && arch.compat_kernel != kernel.name) {
    fail("a kernel for {} cannot run code for {}", kernel.name, arch.name);
  }
  // struct pt_regs starts with the registers in the order of a core dump.
  const auto& names = &arch == &kernel ? arch.core_registers : arch.compat_registers;
  uwt_process process{};
  process.pc_mask = arch.code_address_mask;
  process.word_size = arch.word_size;
  process.register_count = arch.general_count;
  process.kernel_registers_size = names.size() * kernel.word_size;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Register> reg = arch.find_register(names[i]);
    if (reg == kPc) {
      process.pc_offset = i * kernel.word_size;
    } else if (reg) {
      process.register_offsets[*reg] = i * kernel.word_size;
    }
  }
  return process;
}

void read_saved_registers(const uwt_process& process, Bytes saved,
                          FunctionRef<void(Register, uint64_t)> visit) {
  visit(kPc, ByteReader(saved, process.pc_offset).sized(process.word_size));
  for (Register reg = 0; reg < process.register_count; ++reg)
    visit(reg, ByteReader(saved, process.register_offsets[reg]).sized(process.word_size));
}

}  // namespace unspool
