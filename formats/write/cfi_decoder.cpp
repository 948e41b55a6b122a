// The interpreter of formats/unwind makes Rows, and is built for speed. This one keeps everything,
// and runs only on the FDEs that are to be changed.
#include "formats/write/cfi_instructions.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;
using Kind = CfiRule::Kind;

constexpr uint8_t kPrimaryOpcodeMask = 0xc0;
constexpr uint8_t kNegativeOffsetExtended = 0x2f;

// Every step has its own copy of the rules, so a few bytes could ask for much memory.
constexpr uint64_t kMaxBytesOfRules = 256 << 20;

class Decoder {
 public:
  Decoder(const CfiSource& source, const CfiRecord& fde)
      : pointers_(source.pointers(fde.code.begin)), cie_(*fde.cie), rest_(fde.code) {
    result_.basis = {cie_.code_alignment, cie_.data_alignment, cie_.return_column};
    run(ByteReader(cie_.instructions));
    result_.basis.initial = rules_;
    run(ByteReader(source.contents().first(fde.place.end), fde.instructions));
    move_to(rest_.end);
  }

  DecodedFde take() { return std::move(result_); }

 private:
  void run(ByteReader in) {
    while (!in.done()) {
      const uint8_t op = in.u8();
      const uint8_t operand = op & ~kPrimaryOpcodeMask;
      switch (op & kPrimaryOpcodeMask) {
        case DW_CFA_advance_loc: advance(operand); break;
        case DW_CFA_offset: rules_.set({operand, Kind::at_offset, factored(in.uleb())}); break;
        case DW_CFA_restore: restore(operand); break;
        default: run_extended(op, in);
      }
    }
  }

  void run_extended(uint8_t op, ByteReader& in) {
    switch (op) {
      case DW_CFA_nop: return;
      case DW_CFA_advance_loc1: return advance(in.u8());
      case DW_CFA_advance_loc2: return advance(in.u16());
      case DW_CFA_advance_loc4: return advance(in.u32());
      case DW_CFA_MIPS_advance_loc8: return advance(in.u64());
      case DW_CFA_set_loc:
        result_.holds_addresses = true;
        return move_to(pointers_.read_pointer(in, cie_.address_encoding));
      case DW_CFA_def_cfa_register: return set_cfa_column(in.uleb());
      case DW_CFA_def_cfa: set_cfa_column(in.uleb()); [[fallthrough]];
      case DW_CFA_def_cfa_offset: rules_.cfa_offset = static_cast<int64_t>(in.uleb()); return;
      case DW_CFA_def_cfa_sf: set_cfa_column(in.uleb()); [[fallthrough]];
      case DW_CFA_def_cfa_offset_sf: rules_.cfa_offset = factored(in.sleb()); return;
      case DW_CFA_def_cfa_expression: rules_.cfa_expression = read_block(in); return;
      case DW_CFA_restore_extended: return restore(in.uleb());
      case DW_CFA_remember_state: return remembered_.push_back(copy_of_rules());
      case DW_CFA_restore_state: return restore_state();
      case DW_CFA_GNU_args_size: rules_.args_size = in.uleb(); return;
      case kCfaNegateRaStateWithPc:
        rules_.is_signed_with_pc = !rules_.is_signed_with_pc;
        [[fallthrough]];
      case DW_CFA_AARCH64_negate_ra_state: rules_.is_signed = !rules_.is_signed; return;
      default: return rules_.set(read_rule(op, in));
    }
  }

  CfiRule read_rule(uint8_t op, ByteReader& in) const {
    const uint64_t column = in.uleb();
    switch (op) {
      case DW_CFA_same_value: return {column, Kind::same};
      case DW_CFA_undefined: return {column, Kind::undefined};
      case DW_CFA_offset_extended: return {column, Kind::at_offset, factored(in.uleb())};
      case DW_CFA_offset_extended_sf: return {column, Kind::at_offset, factored(in.sleb())};
      case kNegativeOffsetExtended: return {column, Kind::at_offset, factored(-in.uleb())};
      case DW_CFA_val_offset: return {column, Kind::is_offset, factored(in.uleb())};
      case DW_CFA_val_offset_sf: return {column, Kind::is_offset, factored(in.sleb())};
      case DW_CFA_register: return {column, Kind::in_register, static_cast<int64_t>(in.uleb())};
      case DW_CFA_expression: return {column, Kind::at_expression, 0, read_block(in)};
      case DW_CFA_val_expression: return {column, Kind::is_expression, 0, read_block(in)};
      default: fail("unknown instruction {:#04x}", op);
    }
  }

  static std::vector<uint8_t> read_block(ByteReader& in) {
    const Bytes block = in.bytes(in.uleb());
    return {block.begin(), block.end()};
  }

  int64_t factored(uint64_t value) const {
    return static_cast<int64_t>(value * static_cast<uint64_t>(cie_.data_alignment));
  }

  void set_cfa_column(uint64_t column) {
    rules_.cfa_column = column;
    rules_.cfa_expression.clear();
  }

  void restore(uint64_t column) {
    rules_.erase(column);
    if (const CfiRule* initial = result_.basis.initial.find(column)) rules_.set(*initial);
  }

  void restore_state() {
    if (remembered_.empty()) fail("DW_CFA_restore_state has no state to restore");
    remembered_.back().args_size = rules_.args_size;
    rules_ = std::move(remembered_.back());
    remembered_.pop_back();
  }

  CfiRules copy_of_rules() {
    bytes_of_rules_ += sizeof rules_ + rules_.cfa_expression.size();
    for (const CfiRule& rule : rules_.columns)
      bytes_of_rules_ += sizeof rule + rule.expression.size();
    if (bytes_of_rules_ > kMaxBytesOfRules)
      fail("its rules pass the limit of {} MiB", kMaxBytesOfRules >> 20);
    return rules_;
  }

  void advance(uint64_t units) {
    uint64_t distance = 0;
    const bool overflows = __builtin_mul_overflow(units, cie_.code_alignment, &distance);
    move_to(overflows || distance > rest_.size() ? rest_.end : rest_.begin + distance);
  }

  void move_to(Address address) {
    address = std::min(address, rest_.end);
    if (address <= rest_.begin) return;
    if (result_.steps.empty() || result_.steps.back().rules != rules_)
      result_.steps.push_back({rest_.begin, copy_of_rules()});
    rest_.begin = address;
  }

  PointerDecoder pointers_;
  const Cie& cie_;
  Range rest_;  // the addresses that have no step yet
  CfiRules rules_;
  std::vector<CfiRules> remembered_;
  uint64_t bytes_of_rules_ = 0;
  DecodedFde result_;
};

}  // namespace

DecodedFde decode_fde(const CfiSource& source, const CfiRecord& fde) {
  return Decoder(source, fde).take();
}

}  // namespace unspool
