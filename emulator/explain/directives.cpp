// From a wrong rule and the right one to the directive that a person would write.
#include "emulator/explain/directives.h"

#include <llvm/BinaryFormat/Dwarf.h>

#include "formats/write/cfi_rules.h"

namespace unspool {
namespace {

using Kind = Location::Kind;
using namespace llvm::dwarf;

using Named = Directive::Kind;

Directive escape(std::vector<uint8_t> instruction, const std::vector<uint8_t>& expression) {
  ByteWriter(instruction).uleb(expression.size());
  instruction.insert(instruction.end(), expression.begin(), expression.end());
  return {.kind = Named::escape, .bytes = std::move(instruction)};
}

Directive for_cfa(const Arch& arch, const Location& stated, const Location& actual) {
  if (actual != Location::value(actual.base, actual.offset))
    return escape({DW_CFA_def_cfa_expression}, value_expression(arch, actual));
  if (stated == Location::value(actual.base, stated.offset))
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
  return escape({opcode, number}, sum_expression(arch, actual));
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
    if (!actual.cfa.is_computed()) return {};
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
