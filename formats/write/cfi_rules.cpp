#include "formats/write/cfi_rules.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;
using Kind = Location::Kind;

uint64_t column_of(const Arch& arch, Register reg) {
  return reg == kPc ? arch.dwarf_pc : arch.registers[reg].dwarf;
}

void push_register(ByteWriter out, uint64_t column, int64_t offset) {
  if (column <= DW_OP_breg31 - DW_OP_breg0) {
    out.u8(DW_OP_breg0 + column);
  } else {
    out.u8(DW_OP_bregx);
    out.uleb(column);
  }
  out.sleb(offset);
}

void add_constant(ByteWriter out, int64_t number) {
  if (number > 0) {
    out.u8(DW_OP_plus_uconst);
    out.uleb(number);
  } else if (number < 0) {
    out.u8(DW_OP_consts);
    out.sleb(number);
    out.u8(DW_OP_plus);
  }
}

void add_multiple(ByteWriter out, uint64_t column, int64_t factor) {
  push_register(out, column, 0);
  out.u8(DW_OP_consts);
  out.sleb(factor);
  out.u8(DW_OP_mul);
  out.u8(DW_OP_plus);
}

CfiRule rule_of(const Arch& arch, uint64_t column, const Location& location) {
  using enum CfiRule::Kind;
  if (location.kind == Kind::same) return {column, same};
  if (location.kind == Kind::undefined) return {column, undefined};
  if (location == Location::memory(kCfa, location.offset))
    return {column, at_offset, location.offset};
  if (location == Location::value(kCfa, location.offset))
    return {column, is_offset, location.offset};
  if (location == Location::value(location.base)) {
    const uint64_t holder = column_of(arch, location.base);
    if (holder == column) return {column, same};
    return {column, in_register, static_cast<int64_t>(holder)};
  }
  if (location.reads_memory() && location.kind != Kind::plus_slot && location.addend == 0)
    return {column, at_expression, 0, sum_expression(arch, location)};
  return {column, is_expression, 0, value_expression(arch, location)};
}

void set_cfa(const Arch& arch, const Location& cfa, CfiRules& rules) {
  if (cfa == Location::value(cfa.base, cfa.offset)) {
    rules.cfa_column = column_of(arch, cfa.base);
    rules.cfa_offset = cfa.offset;
    rules.cfa_expression.clear();
  } else {
    rules.cfa_expression = value_expression(arch, cfa);
  }
}

// A column that keeps its value needs no rule, unless it has one that says so already.
void update(CfiRules& rules, CfiRule rule) {
  if (rule.kind != CfiRule::Kind::same) return rules.set(std::move(rule));
  const CfiRule* old = rules.find(rule.column);
  if (old != nullptr && *old != rule) rules.erase(rule.column);
}

}  // namespace

std::vector<uint8_t> sum_expression(const Arch& arch, const Location& location) {
  std::vector<uint8_t> expression;
  ByteWriter out(expression);
  if (location.base == kCfa) {
    add_constant(out, location.offset);
  } else {
    push_register(out, column_of(arch, location.base), location.offset);
  }
  if (location.vector_granules != 0)
    add_multiple(out, *arch.dwarf_vector_granules, location.vector_granules);
  if (location.has_index()) add_multiple(out, column_of(arch, location.index), location.scale);
  if (expression.empty()) out.u8(DW_OP_nop);
  return expression;
}

std::vector<uint8_t> value_expression(const Arch& arch, const Location& location) {
  std::vector<uint8_t> expression = sum_expression(arch, location);
  if (location.reads_memory()) {
    expression.push_back(DW_OP_deref);
    add_constant(ByteWriter(expression), location.addend);
  }
  if (location.kind == Kind::plus_slot) {
    push_register(ByteWriter(expression), column_of(arch, location.base), 0);
    expression.push_back(DW_OP_plus);
  }
  return expression;
}

const CfiRule* CfiRules::find(uint64_t column) const {
  const auto found = std::ranges::lower_bound(columns, column, {}, &CfiRule::column);
  return found != columns.end() && found->column == column ? &*found : nullptr;
}

void CfiRules::set(CfiRule rule) {
  constexpr size_t kMaxColumns = 256;
  const auto next = std::ranges::lower_bound(columns, rule.column, {}, &CfiRule::column);
  if (next != columns.end() && next->column == rule.column) {
    *next = std::move(rule);
    return;
  }
  if (columns.size() == kMaxColumns) fail("an FDE has rules for over {} registers", kMaxColumns);
  columns.insert(next, std::move(rule));
}

void CfiRules::erase(uint64_t column) {
  std::erase_if(columns, [&](const CfiRule& rule) { return rule.column == column; });
}

CfiBasis entry_basis(const Arch& arch) {
  CfiBasis basis{.data_alignment = -arch.word_size,
                 .return_column = column_of(arch, arch.link_register.value_or(kPc))};
  express(arch, arch.entry_row(), basis.return_column, basis.initial);
  return basis;
}

bool can_express(const Arch& arch, const Row& row, uint64_t return_column) {
  if (row.outermost()) return true;
  if (!row.cfa.is_computed() || !row.ra.is_computed()) return false;
  if (row.signed_ra && row.key == SigningKey::unusable) return false;
  for (const Register reg : row.moved()) {
    if (row[reg].kind == Kind::opaque || column_of(arch, reg) == return_column) return false;
  }
  return true;
}

void express(const Arch& arch, const Row& row, uint64_t return_column, CfiRules& rules) {
  // Unwinders work out the CFA before they see that there is no caller.
  set_cfa(arch, row.cfa.is_computed() ? row.cfa : arch.entry_cfa, rules);
  for (const Register reg : arch.callee_saved | row.moved() | RegisterSet::of(kSp)) {
    if (row[reg].kind == Kind::opaque) continue;
    const RegisterInfo& info = arch.registers[reg];
    if (info.older_dwarf != info.dwarf) rules.erase(info.older_dwarf);
    update(rules, rule_of(arch, info.dwarf, row[reg]));
  }
  update(rules, rule_of(arch, return_column, row.ra));
  rules.is_signed = row.signed_ra;
  rules.is_signed_with_pc = rules.is_signed_with_pc && row.signed_ra;
}

}  // namespace unspool
