// The interpreter for DW_CFA instructions.
#pragma once

#include "formats/row_source.h"
#include "formats/unwind/dwarf_pointer.h"

namespace unspool {

struct CfiState {
  Row row;
  // The register and offset outlive an expression: a later instruction may set just one of them.
  std::optional<Register> cfa_register;  // kNoRegister for one that the descriptor lacks
  int64_t cfa_offset = 0;
  bool cfa_is_expression = false;
  Bytes varying_cfa;  // the expression, if its result depends on the address
};

struct Cie {
  uint64_t code_alignment = 1;
  int64_t data_alignment = 1;
  uint64_t return_column = 0;
  uint8_t address_encoding = llvm::dwarf::DW_EH_PE_absptr;
  uint8_t lsda_encoding = llvm::dwarf::DW_EH_PE_omit;
  uint8_t personality_encoding = llvm::dwarf::DW_EH_PE_omit;
  uint64_t personality_field = 0;  // its offset in the section
  bool has_augmentation_data = false;
  Bytes instructions;
  CfiState initial;
};

// Runs a CIE's instructions into `cie.initial`.
void run_initial_instructions(const PointerDecoder& pointers, ByteReader program, Cie& cie);

void run_cfi_program(const PointerDecoder& pointers, const ByteReader& program, const Cie& cie,
                     Range range, RowSink sink);

}  // namespace unspool
