// Prints the rows of `abis` in c/configure.c, so that the C library has no register offsets of its
// own.
#include <fmt/ranges.h>

#include "loader/process_record.h"

namespace unspool {
namespace {

void describe(std::string_view kernel_name, const Arch& kernel, const Arch& arch) {
  const uwt_process record = process_record(arch, kernel);
  fmt::print(
      "{{\"{}\", {}, {}, {{.pc_mask = {:#x}U, .word_size = {}, .register_count = {}, "
      ".kernel_registers_size = {}, .pc_offset = {}, .register_offsets = {{{}}}}}}},\n",
      kernel_name, arch.elf_machine, arch.signs_return_addresses, record.pc_mask, record.word_size,
      record.register_count, record.kernel_registers_size, record.pc_offset,
      fmt::join(record.register_offsets, ", "));
}

void describe_all() {
  for (const Arch* kernel : all_archs()) {
    for (const std::string_view name : kernel->uname_names) {
      describe(name, *kernel, *kernel);
      for (const Arch* arch : all_archs()) {
        if (arch->compat_kernel == kernel->name) describe(name, *kernel, *arch);
      }
    }
  }
}

}  // namespace
}  // namespace unspool

int main() try { unspool::describe_all(); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
