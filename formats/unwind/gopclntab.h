// The stack-pointer tables of the Go runtime (Go 1.18 and later), which stripping leaves in place.
#pragma once

#include "formats/elf/elf_file.h"
#include "formats/row_source.h"

namespace unspool {

// Null if the file has no Go code, or that of an older release.
std::unique_ptr<RowSource> read_gopclntab(const ElfFile& elf);

// The functions that the table names, by address. `table` is from read_gopclntab.
std::vector<Symbol> go_function_symbols(const RowSource& table);

// From the first function of such a source to the last.
Range go_text(const RowSource& source);

// What Go's table says of one instruction, beside its row.
struct GoInstruction {
  std::string_view function;
  bool switches_stacks;  // the function writes SP in ways that the table does not follow
  int64_t depth;         // how far SP is below its value on entry
  std::string_view file;
  uint32_t line;
};

// Nothing outside Go's code, or where the table is damaged.
std::optional<GoInstruction> find_go_instruction(std::span<const RowSource* const> sources,
                                                 Address address);

}  // namespace unspool
