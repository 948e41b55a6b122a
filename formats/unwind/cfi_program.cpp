#include "formats/unwind/cfi_program.h"

#include "formats/unwind/dwarf_expression.h"
#include "formats/unwind/row_limit.h"
#include "formats/unwind/small_stack.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;

constexpr size_t kMaxRememberedStates = 4096;
constexpr uint64_t kRaSignStateColumn = 34;
constexpr uint8_t kSetRaState = 0x2b;
constexpr uint8_t kNegateRaStateWithPc = 0x2c;
constexpr uint8_t kNegativeOffsetExtended = 0x2f;

// A return column without a rule still holds the return address, if it is a real register.
Location unchanged_return_address(const Arch& arch, uint64_t column) {
  const Register reg = arch.from_dwarf(column).value_or(kPc);
  return reg == kPc ? Location::opaque(Unsupported::no_return_address_rule) : Location::value(reg);
}

class Interpreter {
 public:
  Interpreter(const PointerDecoder& pointers, const ByteReader& program, const Cie& cie,
              Range range, RowSink sink)
      : arch_(pointers.elf.arch()),
        pointers_(pointers),
        program_(program),
        cie_(cie),
        rest_(range),
        sink_(sink),
        state_(cie.initial) {}

  const CfiState& run() {
    while (!program_.done()) {
      const uint8_t op = program_.u8();
      const uint8_t operand = op & 0x3f;
      switch (op & 0xc0) {
        case DW_CFA_advance_loc: advance(operand); break;
        case DW_CFA_offset: set(operand, Location::memory(kCfa, factored(program_.uleb()))); break;
        case DW_CFA_restore: restore(operand); break;
        default: run_extended(op);
      }
    }
    emit_until(rest_.end);
    return state_;
  }

 private:
  [[gnu::always_inline]] void run_extended(uint8_t op) {
    switch (op) {
      case DW_CFA_nop: return;
      case DW_CFA_def_cfa_offset: return set_cfa_offset(static_cast<int64_t>(program_.uleb()));
      case DW_CFA_advance_loc1: return advance(program_.u8());
      case DW_CFA_advance_loc2: return advance(program_.u16());
      case DW_CFA_remember_state: return remember_state();
      case DW_CFA_restore_state: return restore_state();
      default: return run_rare(op);
    }
  }

  [[gnu::noinline]] void run_rare(uint8_t op) {
    switch (op) {
      case DW_CFA_advance_loc4: return advance(program_.u32());
      case DW_CFA_MIPS_advance_loc8: return advance(program_.u64());
      case DW_CFA_set_loc: return move_to(pointers_.read_pointer(program_, cie_.address_encoding));
      case DW_CFA_def_cfa:
        set_cfa_register(program_.uleb());
        return set_cfa_offset(static_cast<int64_t>(program_.uleb()));
      case DW_CFA_def_cfa_sf:
        set_cfa_register(program_.uleb());
        return set_cfa_offset(factored(program_.sleb()));
      case DW_CFA_def_cfa_register: return set_cfa_register(program_.uleb());
      case DW_CFA_def_cfa_offset_sf: return set_cfa_offset(factored(program_.sleb()));
      case DW_CFA_def_cfa_expression: return set_cfa_expression(read_block());
      case DW_CFA_restore_extended: return restore(program_.uleb());
      case DW_CFA_GNU_args_size: state_.row.args_size = program_.uleb(); return;
      case DW_CFA_AARCH64_negate_ra_state:
      case kNegateRaStateWithPc:
        if (!arch_.signs_return_addresses) break;
        state_.row.signs_with_pc = op == kNegateRaStateWithPc;
        return set_signed(!state_.row.signed_ra);
      case kSetRaState:
        if (!arch_.signs_return_addresses) break;
        set_signed(program_.uleb() != 0);
        program_.sleb();  // where the signing instruction is
        return;
      case DW_CFA_offset_extended:
      case DW_CFA_offset_extended_sf:
      case kNegativeOffsetExtended:
      case DW_CFA_val_offset:
      case DW_CFA_val_offset_sf:
      case DW_CFA_undefined:
      case DW_CFA_same_value:
      case DW_CFA_register:
      case DW_CFA_expression:
      case DW_CFA_val_expression: {
        const uint64_t column = program_.uleb();
        if (is_sign_state(column)) return read_sign_state(op);
        return set(column, read_rule(op));
      }
      default: break;
    }
    fail("unknown instruction {:#04x}", op);
  }

  Location read_rule(uint8_t op) {
    switch (op) {
      case DW_CFA_offset_extended: return Location::memory(kCfa, factored(program_.uleb()));
      case DW_CFA_offset_extended_sf: return Location::memory(kCfa, factored(program_.sleb()));
      case kNegativeOffsetExtended: return Location::memory(kCfa, factored(-program_.uleb()));
      case DW_CFA_val_offset: return Location::value(kCfa, factored(program_.uleb()));
      case DW_CFA_val_offset_sf: return Location::value(kCfa, factored(program_.sleb()));
      case DW_CFA_undefined: return Location::undefined();
      case DW_CFA_register: return register_plus(register_in(program_.uleb()), 0);
      case DW_CFA_expression: return reduce_rule(ExpressionUse::address);
      case DW_CFA_val_expression: return reduce_rule(ExpressionUse::value);
      default: return {};
    }
  }

  bool is_sign_state(uint64_t column) const {
    return arch_.signs_return_addresses && column == kRaSignStateColumn;
  }

  void set_signed(bool is_signed) {
    state_.row.signed_ra = is_signed;
    if (is_signed && state_.row.key == SigningKey::any) state_.row.key = SigningKey::a;
    if (!is_signed) state_.row.key = cie_.initial.row.key;
  }

  // A function may state it as a constant, in place of negating it.
  void read_sign_state(uint8_t op) {
    if (op == DW_CFA_undefined || op == DW_CFA_same_value) return set_signed(false);
    const std::optional<uint64_t> state =
        op == DW_CFA_val_expression ? reduce_to_constant(arch_, read_block()) : std::nullopt;
    if (!state) fail("RA_SIGN_STATE has a rule that is not a constant");
    set_signed(*state != 0);
  }

  Bytes read_block() { return program_.bytes(program_.uleb()); }

  int64_t factored(uint64_t value) const {
    int64_t product = 0;
    if (__builtin_mul_overflow(static_cast<int64_t>(value), cie_.data_alignment, &product)) {
      return INT64_MAX;
    }
    return product;
  }

  Register register_in(uint64_t column) const {
    return arch_.from_dwarf(column).value_or(kNoRegister);
  }

  [[gnu::always_inline]] Location register_plus(Register reg, int64_t offset) const {
    if (reg == kNoRegister) return Location::opaque(Unsupported::register_not_general);
    if (arch_.word_size == 4 && std::in_range<uint32_t>(offset)) offset = sign_extend(offset, 32);
    return Location::value(reg, offset);
  }

  Location reduce_rule(ExpressionUse use) {
    const auto reduced = reduce_expression(arch_, read_block(), use, rest_.begin);
    return reduced.depends_on_address ? Location::opaque(Unsupported::expression)
                                      : reduced.location;
  }

  [[gnu::always_inline]] void set(uint64_t column, const Location& location) {
    if (column == cie_.return_column) {
      const bool same = location.kind == Location::Kind::same;
      state_.row.ra = same ? unchanged_return_address(arch_, column) : location;
    } else if (const Register reg = register_in(column); reg < kMaxRegisters) {
      state_.row.set(reg, location);
    }
  }

  void restore(uint64_t column) {
    if (is_sign_state(column)) set_signed(cie_.initial.row.signed_ra);
    if (column == cie_.return_column) {
      state_.row.ra = cie_.initial.row.ra;
    } else if (const Register reg = register_in(column); reg < kMaxRegisters) {
      state_.row.set(reg, cie_.initial.row[reg]);
    }
  }

  void set_cfa_register(uint64_t column) {
    state_.cfa_register = register_in(column);
    state_.cfa_is_expression = false;
    state_.varying_cfa = {};
    set_cfa_offset(state_.cfa_offset);
  }

  [[gnu::always_inline]] void set_cfa_offset(int64_t offset) {
    state_.cfa_offset = offset;
    if (state_.cfa_is_expression || !state_.cfa_register) return;
    state_.row.cfa = register_plus(*state_.cfa_register, offset);
  }

  void set_cfa_expression(Bytes expression) {
    const auto reduced = reduce_expression(arch_, expression, ExpressionUse::cfa, rest_.begin);
    state_.row.cfa = reduced.location;
    state_.cfa_is_expression = true;
    state_.varying_cfa = reduced.depends_on_address ? expression : Bytes();
  }

  void remember_state() {
    if (remembered_.size() == kMaxRememberedStates) {
      fail("remembered states nest more than {} deep", kMaxRememberedStates);
    }
    remembered_.push_back(state_);
  }

  void restore_state() {
    if (remembered_.empty()) fail("DW_CFA_restore_state has no state to restore");
    remembered_.back().row.args_size = state_.row.args_size;
    state_ = remembered_.back();
    remembered_.pop_back();
  }

  void advance(uint64_t units) {
    uint64_t distance = 0;
    const bool overflows = __builtin_mul_overflow(units, cie_.code_alignment, &distance);
    emit_until(overflows || distance > rest_.size() ? rest_.end : rest_.begin + distance);
  }

  void move_to(Address address) {
    if (address < rest_.begin) fail("DW_CFA_set_loc goes back to {:#x}", address);
    emit_until(std::min(address, rest_.end));
  }

  void emit_until(Address end) {
    const Address begin = std::exchange(rest_.begin, end);
    if (begin == end) return;
    state_.varying_cfa.empty() ? emit({begin, end}) : emit_varying(begin, end);
  }

  void emit(Range range) {
    limit_.count_row();
    sink_(range, state_.row);
  }

  // A rule that depends on the address becomes a plain row for each stretch where it does not.
  [[gnu::noinline]] void emit_varying(Address from, Address to) {
    std::array<Location, kPcBitsPeriod> cfa;
    for (Address at = from; at < std::min(to, from + kPcBitsPeriod); ++at) {
      cfa[at % kPcBitsPeriod] =
          reduce_expression(arch_, state_.varying_cfa, ExpressionUse::cfa, at).location;
    }
    for (Address end = from; end < to;) {
      const Address begin = end;
      state_.row.cfa = cfa[begin % kPcBitsPeriod];
      while (end < to && cfa[end % kPcBitsPeriod] == state_.row.cfa) ++end;
      emit({begin, end});
    }
  }

  const Arch& arch_;
  const PointerDecoder& pointers_;
  ByteReader program_;
  const Cie& cie_;
  Range rest_;  // the addresses that have no row yet
  RowSink sink_;
  RowLimit limit_;
  CfiState state_;
  SmallStack<CfiState, 4> remembered_;
};

}  // namespace

void run_initial_instructions(const PointerDecoder& pointers, ByteReader program, Cie& cie) {
  cie.initial.row.ra = unchanged_return_address(pointers.elf.arch(), cie.return_column);
  cie.initial = Interpreter(pointers, program, cie, {}, nullptr).run();
}

[[gnu::flatten]] void run_cfi_program(const PointerDecoder& pointers, const ByteReader& program,
                                      const Cie& cie, Range range, RowSink sink) {
  Interpreter(pointers, program, cie, range, sink).run();
}

}  // namespace unspool
