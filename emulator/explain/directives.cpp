// From a wrong rule and the right one to the directive that a person would write.
#include "emulator/explain/directives.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/Support/LEB128.h>

namespace unspool {
namespace {

using Kind = Location::Kind;
using namespace llvm::dwarf;

using Named = Directive::Kind;

Directive escape(const Arch& arch, std::vector<uint8_t> instruction, const Location& location,
                 bool loads) {
  std::array<uint8_t, 32> expression{
      static_cast<uint8_t>(DW_OP_breg0 + arch.registers.at(location.base).dwarf)};
  unsigned size = 1 + llvm::encodeSLEB128(location.offset, &expression[1]);
  if (loads) expression[size++] = DW_OP_deref;
  if (location.addend != 0) {
    expression[size++] = DW_OP_consts;
    size += llvm::encodeSLEB128(location.addend, &expression[size]);
    expression[size++] = DW_OP_plus;
  }
  instruction.push_back(size);
  instruction.insert(instruction.end(), expression.begin(), expression.begin() + size);
  return {.kind = Named::escape, .bytes = std::move(instruction)};
}

Directive for_cfa(const Arch& arch, const Location& stated, const Location& actual) {
  if (actual.kind == Kind::memory) return escape(arch, {DW_CFA_def_cfa_expression}, actual, true);
  if (stated.kind == Kind::value && stated.base == actual.base)
    return {Named::adjust_cfa_offset, kNoRegister, int64_t{actual.offset} - stated.offset};
  return {Named::def_cfa, actual.base, actual.offset};
}

Directive for_register(const Arch& arch, Register reg, const Location& actual,
                       const Location& cfa) {
  const Register column = reg == kPc ? arch.link_register.value_or(kPc) : reg;
  if (actual.kind == Kind::same || actual == Location::value(column))
    return {Named::restore, column};
  if (!actual.has_base()) return {Named::undefined, column};
  if (actual == Location::memory(kCfa, actual.offset)) {
    if (cfa == Location::value(kSp, cfa.offset))
      return {Named::rel_offset, column, int64_t{actual.offset} + cfa.offset};
    return {Named::offset, column, actual.offset};
  }
  if (actual == Location::value(actual.base)) return {Named::register_, column, 0, actual.base};
  const uint8_t number = column == kPc ? arch.dwarf_pc : arch.registers[column].older_dwarf;
  const uint8_t opcode = actual.kind == Kind::memory ? DW_CFA_expression : DW_CFA_val_expression;
  return escape(arch, {opcode, number}, actual, false);
}

}  // namespace

std::vector<Directive> directives_for(const Arch& arch, const Row& stated, const DerivedRow& actual,
                                      std::span<const Register> wrong) {
  std::vector<Directive> directives;
  const auto add_rule = [&](Register reg) {
    directives.push_back(for_register(arch, reg, actual.rule_for(reg), actual.cfa));
  };
  for (const Register reg : wrong) {
    // The key is the CIE's, so no directive at one instruction can put it right.
    if (reg == kPc && stated.signed_ra && actual.signed_ra && stated.ra == actual.ra) return {};
    if (reg == kPc && stated.signed_ra != actual.signed_ra) {
      directives.push_back({Named::negate_ra_state});
      if (stated.ra == actual.ra) continue;
    }
    if (reg != kCfa) {
      add_rule(reg);
      continue;
    }
    if (!actual.cfa.has_base()) return {};
    directives.push_back(for_cfa(arch, stated.cfa, actual.cfa));
    if (actual.ra != stated.ra && actual.ra.has_base()) add_rule(kPc);
    for (const Register saved : arch.callee_saved) {
      const Location rule = actual.rule_for(saved);
      if (rule != stated[saved] &&
          (rule.kind == Kind::memory || stated[saved].kind == Kind::memory))
        add_rule(saved);
    }
  }
  return directives;
}

}  // namespace unspool
