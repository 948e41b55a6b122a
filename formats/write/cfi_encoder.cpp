// Each step is written as its difference from the one before, in instructions that every unwinder
// takes to mean the same.
#include "formats/write/cfi_instructions.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;
using Kind = CfiRule::Kind;

// What fits in the same byte as DW_CFA_advance_loc, DW_CFA_offset or DW_CFA_restore.
constexpr uint64_t kMaxInlineOperand = 0x3f;

std::optional<int64_t> factor(const CfiBasis& basis, int64_t offset) {
  const int64_t unit = basis.data_alignment;
  if (unit == 0 || offset == INT64_MIN || offset % unit != 0) return std::nullopt;
  return offset / unit;
}

void write_block(ByteWriter out, Bytes block) {
  out.uleb(block.size());
  out.bytes(block);
}

void write_op(ByteWriter out, uint8_t op, uint64_t operand) {
  out.u8(op);
  out.uleb(operand);
}

void encode_offset_rule(const CfiBasis& basis, const CfiRule& rule, ByteWriter out) {
  const bool in_memory = rule.kind == Kind::at_offset;
  const std::optional<int64_t> units = factor(basis, rule.number);
  if (!units) {
    std::vector<uint8_t> sum{DW_OP_consts};
    ByteWriter(sum).sleb(rule.number);
    sum.push_back(DW_OP_plus);
    write_op(out, in_memory ? DW_CFA_expression : DW_CFA_val_expression, rule.column);
    write_block(out, sum);
  } else if (in_memory && *units >= 0 && rule.column <= kMaxInlineOperand) {
    write_op(out, DW_CFA_offset | rule.column, *units);
  } else {
    write_op(out, in_memory ? DW_CFA_offset_extended_sf : DW_CFA_val_offset_sf, rule.column);
    out.sleb(*units);
  }
}

void encode_rule(const CfiBasis& basis, const CfiRule& rule, ByteWriter out) {
  switch (rule.kind) {
    case Kind::same: return write_op(out, DW_CFA_same_value, rule.column);
    case Kind::undefined: return write_op(out, DW_CFA_undefined, rule.column);
    case Kind::at_offset:
    case Kind::is_offset: return encode_offset_rule(basis, rule, out);
    case Kind::in_register:
      write_op(out, DW_CFA_register, rule.column);
      return out.uleb(rule.number);
    case Kind::at_expression:
      write_op(out, DW_CFA_expression, rule.column);
      return write_block(out, rule.expression);
    case Kind::is_expression:
      write_op(out, DW_CFA_val_expression, rule.column);
      return write_block(out, rule.expression);
  }
}

// libgcc takes DW_CFA_restore to remove the rule, whatever the CIE said, so it is used only for
// that.
void encode_removal(const CfiBasis& basis, uint64_t column, ByteWriter out) {
  if (basis.initial.find(column) != nullptr) {
    write_op(out, DW_CFA_same_value, column);
  } else if (column <= kMaxInlineOperand) {
    out.u8(DW_CFA_restore | column);
  } else {
    write_op(out, DW_CFA_restore_extended, column);
  }
}

void encode_cfa(const CfiBasis& basis, const CfiRules& from, const CfiRules& to, ByteWriter out) {
  if (!to.cfa_expression.empty()) {
    if (to.cfa_expression == from.cfa_expression) return;
    out.u8(DW_CFA_def_cfa_expression);
    return write_block(out, to.cfa_expression);
  }
  if (!to.cfa_column) return;
  // Unwinders disagree on what is left of the register and the offset after an expression.
  const bool was_plain = from.cfa_column && from.cfa_expression.empty();
  const bool keeps_column = was_plain && from.cfa_column == to.cfa_column;
  const bool keeps_offset = was_plain && from.cfa_offset == to.cfa_offset;
  const std::optional<int64_t> units = factor(basis, to.cfa_offset);
  if (keeps_offset) {
    if (!keeps_column) write_op(out, DW_CFA_def_cfa_register, *to.cfa_column);
  } else if (to.cfa_offset < 0 && units) {
    write_op(out, DW_CFA_def_cfa_sf, *to.cfa_column);
    out.sleb(*units);
  } else if (keeps_column) {
    write_op(out, DW_CFA_def_cfa_offset, to.cfa_offset);
  } else {
    write_op(out, DW_CFA_def_cfa, *to.cfa_column);
    out.uleb(to.cfa_offset);
  }
}

void encode_signing(const CfiRules& from, const CfiRules& to, ByteWriter out) {
  const bool toggles_pc = from.is_signed_with_pc != to.is_signed_with_pc;
  const bool toggles_signed = from.is_signed != to.is_signed;
  if (toggles_pc) out.u8(kCfaNegateRaStateWithPc);
  if (toggles_signed != toggles_pc) out.u8(DW_CFA_AARCH64_negate_ra_state);
}

void encode_advance(const CfiBasis& basis, Range range, bool code_may_shrink, Table& table) {
  if (basis.code_alignment == 0 || range.size() % basis.code_alignment != 0 ||
      (code_may_shrink && basis.code_alignment != 1) || range.size() > UINT32_MAX) {
    fail("its CIE cannot count the distance from {:#x} to {:#x}", range.begin, range.end);
  }
  ByteWriter out(table.bytes);
  const uint64_t units = range.size() / basis.code_alignment;
  if (units <= kMaxInlineOperand && !code_may_shrink) return out.u8(DW_CFA_advance_loc | units);
  uint8_t size = 4;
  if (units <= UINT8_MAX) {
    size = 1;
    out.u8(DW_CFA_advance_loc1);
  } else if (units <= UINT16_MAX) {
    size = 2;
    out.u8(DW_CFA_advance_loc2);
  } else {
    out.u8(DW_CFA_advance_loc4);
  }
  if (code_may_shrink)
    table.fixups.push_back({Fixup::Kind::distance, size, out.offset(), range.end, range.begin});
  out.sized(code_may_shrink ? 0 : units, size);
}

}  // namespace

void encode_change(const CfiBasis& basis, const CfiRules& from, const CfiRules& to,
                   ByteWriter out) {
  encode_signing(from, to, out);
  encode_cfa(basis, from, to, out);
  for (const CfiRule& rule : from.columns) {
    if (to.find(rule.column) == nullptr) encode_removal(basis, rule.column, out);
  }
  for (const CfiRule& rule : to.columns) {
    const CfiRule* old = from.find(rule.column);
    if (old == nullptr || *old != rule) encode_rule(basis, rule, out);
  }
  if (from.args_size != to.args_size) write_op(out, DW_CFA_GNU_args_size, to.args_size);
}

void encode_steps(const CfiBasis& basis, std::span<const CfiStep> steps, bool code_may_shrink,
                  Table& table) {
  const CfiStep* previous = nullptr;
  for (const CfiStep& step : steps) {
    if (previous != nullptr)
      encode_advance(basis, {previous->address, step.address}, code_may_shrink, table);
    encode_change(basis, previous == nullptr ? basis.initial : previous->rules, step.rules,
                  ByteWriter(table.bytes));
    previous = &step;
  }
}

}  // namespace unspool
