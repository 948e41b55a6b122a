// DW_CFA instructions to rules, and rules to instructions.
#pragma once

#include "formats/write/cfi_rules.h"
#include "formats/write/fixup.h"

namespace unspool {

// An FDE's rules. The first step is at its start, and each differs from the one before.
struct DecodedFde {
  CfiBasis basis;
  std::vector<CfiStep> steps;
  bool holds_addresses = false;  // in its instructions, which therefore cannot be moved as they are
};

// Throws if the instructions are corrupt.
DecodedFde decode_fde(const CfiSource& source, const CfiRecord& fde);

// Appends the instructions that turn `from` into `to`.
void encode_change(const CfiBasis& basis, const CfiRules& from, const CfiRules& to, ByteWriter out);

// Appends an FDE's instructions. If the linker may yet shorten the code, each advance is a fixup.
void encode_steps(const CfiBasis& basis, std::span<const CfiStep> steps, bool code_may_shrink,
                  Table& table);

}  // namespace unspool
