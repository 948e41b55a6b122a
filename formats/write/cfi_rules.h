// Unwind rules as DWARF states them.
//
// A Row has only the registers and the forms that we can reason about. These have any column and
// any expression, so an FDE can be taken apart, changed in a few places and encoded again without
// losing what we do not understand.
#pragma once

#include "formats/unwind/cfi.h"
#include "formats/write/byte_writer.h"

namespace unspool {

struct CfiRule {
  enum class Kind : uint8_t {
    same,
    undefined,
    at_offset,      // *(CFA + number)
    is_offset,      // CFA + number
    in_register,    // the column `number`
    at_expression,  // *expression
    is_expression,
  };
  uint64_t column = 0;
  Kind kind = Kind::same;
  int64_t number = 0;
  std::vector<uint8_t> expression{};

  bool operator==(const CfiRule&) const = default;
};

struct CfiRules {
  std::optional<uint64_t> cfa_column;
  int64_t cfa_offset = 0;
  std::vector<uint8_t> cfa_expression;  // if there is one, it overrides those two
  std::vector<CfiRule> columns;         // in order
  uint64_t args_size = 0;
  bool is_signed = false;
  bool is_signed_with_pc = false;

  const CfiRule* find(uint64_t column) const;
  void set(CfiRule rule);
  void erase(uint64_t column);
  bool operator==(const CfiRules&) const = default;
};

// The rules hold from `address` to the next step.
struct CfiStep {
  Address address;
  CfiRules rules;

  bool operator==(const CfiStep&) const = default;
};

// What a CIE fixes for the instructions of its FDEs.
struct CfiBasis {
  uint64_t code_alignment = 1;
  int64_t data_alignment = 1;
  uint64_t return_column = 0;
  CfiRules initial{};
};

// Toggles `is_signed_with_pc` too. Older releases of LLVM have no name for it.
constexpr uint8_t kCfaNegateRaStateWithPc = 0x2c;

// That of a function's entry, for a new CIE.
CfiBasis entry_basis(const Arch& arch);

// Whether DWARF can say all of the row, with the return address in this column.
bool can_express(const Arch& arch, const Row& row, uint64_t return_column);

// Makes `rules` say what the row does of the CFA, the return address, the stack pointer, the
// callee-saved registers and any other that it moves. The row must be one that DWARF can express.
void express(const Arch& arch, const Row& row, uint64_t return_column, CfiRules& rules);

// DWARF expressions for a computed location: without its load, and whole. One that is based on the
// CFA expects that on the stack, as a register's rule finds it.
std::vector<uint8_t> sum_expression(const Arch& arch, const Location& location);
std::vector<uint8_t> value_expression(const Arch& arch, const Location& location);

}  // namespace unspool
