#include "formats/unwind/dwarf_expression.h"

#include <llvm/BinaryFormat/Dwarf.h>

#include "formats/unwind/small_stack.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;

constexpr unsigned kMaxSteps = 256;

// sum = regs[base] + regs[index] * scale + granules * VG, where any part may be absent. The term is
// sum + constant, or once it is `loaded`, *(sum + slot) + constant, and perhaps regs[base] again.
struct Term {
  uint64_t constant = 0;
  Register base = kNoRegister;
  uint64_t granules = 0;
  bool loaded = false;
  uint64_t slot = 0;
  Register index = kNoRegister;
  uint64_t scale = 0;
  bool adds_base = false;

  bool is_constant() const { return base == kNoRegister && index == kNoRegister && granules == 0; }
  bool is_plain_register() const { return base < kMaxRegisters && index == kNoRegister && !loaded; }
};

std::optional<uint64_t> fold(uint8_t op, int64_t a, int64_t b, unsigned bits) {
  const uint64_t left = low_bits(a, bits);
  const uint64_t right = low_bits(b, bits);
  switch (op) {
    case DW_OP_and: return left & right;
    case DW_OP_or: return left | right;
    case DW_OP_xor: return left ^ right;
    case DW_OP_div: return b == 0 || b == -1 ? std::nullopt : std::optional(a / b);
    case DW_OP_mod: return b == 0 ? std::nullopt : std::optional(left % right);
    case DW_OP_shl: return right >= bits ? 0 : left << right;
    case DW_OP_shr: return right >= bits ? 0 : left >> right;
    case DW_OP_shra: return a >> std::min<uint64_t>(right, bits - 1);
    case DW_OP_eq: return a == b;
    case DW_OP_ge: return a >= b;
    case DW_OP_gt: return a > b;
    case DW_OP_le: return a <= b;
    case DW_OP_lt: return a < b;
    case DW_OP_ne: return a != b;
    default: return std::nullopt;
  }
}

// Each operation returns false if its result is more than a Term can say.
class Reducer {
 public:
  Reducer(const Arch& arch, Bytes expression, Address address)
      : arch_(arch), expression_(expression), reader_(expression), address_(address) {}

  std::optional<uint64_t> run_to_constant() {
    push({.base = kCfa});
    if (!run_all() || !peek(0).is_constant()) return std::nullopt;
    return pop().constant;
  }

  ReducedExpression run(ExpressionUse use) {
    if (use != ExpressionUse::cfa) push({.base = kCfa});
    const bool reducible = run_all() && (use != ExpressionUse::address || load());
    return {reducible ? location_of(pop()) : Location::opaque(Unsupported::expression),
            depends_on_address_};
  }

 private:
  bool run_all() {
    for (unsigned steps = 0; !reader_.done(); ++steps) {
      if (steps == kMaxSteps || !step(reader_.u8())) return false;
    }
    return true;
  }

  int64_t as_signed(uint64_t value) const { return sign_extend(value, arch_.word_size * 8); }

  Location location_of(const Term& term) const {
    if (term.base == kNoRegister) return Location::opaque(Unsupported::expression);
    if (term.adds_base)
      return Location::plus_slot(term.base, as_signed(term.slot), as_signed(term.constant));
    Location location =
        term.loaded ? Location::memory(term.base, as_signed(term.slot), as_signed(term.constant))
                    : Location::value(term.base, as_signed(term.constant));
    if (!std::in_range<int16_t>(as_signed(term.granules))) {
      return Location::opaque(Unsupported::scalable_frame);
    }
    if (!location.has_base()) return location;
    location.vector_granules = static_cast<int16_t>(term.granules);
    if (term.index == kNoRegister) return location;
    if (term.granules != 0 || !std::in_range<int16_t>(as_signed(term.scale)))
      return Location::opaque(Unsupported::expression);
    return Location::indexed(location, term.index, static_cast<int16_t>(term.scale));
  }

  bool push(Term term) {
    stack_.push_back(term);
    return true;
  }
  bool push_constant(uint64_t value) { return push({.constant = value}); }

  Term& peek(size_t depth) {
    if (depth >= stack_.size()) fail("an expression pops an empty stack");
    return stack_[stack_.size() - 1 - depth];
  }

  Term pop() {
    const Term top = peek(0);
    stack_.pop_back();
    return top;
  }

  bool push_register(uint64_t number, uint64_t offset) {
    if (number == arch_.dwarf_vector_granules) return push({.constant = offset, .granules = 1});
    const std::optional<Register> reg = arch_.from_dwarf(number);
    return reg && push({.constant = offset, .base = *reg});
  }

  bool load() {
    const Term address = pop();
    return address.base != kNoRegister && !address.loaded &&
           push({0, address.base, address.granules, true, address.constant, address.index,
                 address.scale});
  }

  bool add(Term a, Term b) {
    if (a.base == kNoRegister || (b.base != kNoRegister && !b.is_plain_register())) std::swap(a, b);
    if (a.loaded && b.is_plain_register() && b.base == a.base && a.base != kCfa) {
      a.constant += b.constant;
      return !std::exchange(a.adds_base, true) && a.index == kNoRegister &&
             (a.granules | b.granules) == 0 && push(a);
    }
    if (b.base == kSp) std::swap(a, b);  // it is never the index
    if (b.is_plain_register()) b = times(b, 1);
    if (b.base != kNoRegister || (a.loaded && !b.is_constant())) return false;
    if (b.index != kNoRegister) {
      if (a.index != kNoRegister) return false;
      a.index = b.index;
      a.scale = b.scale;
    }
    a.constant += b.constant;
    a.granules += b.granules;
    return push(a);
  }

  // A register that is multiplied becomes the index.
  static Term times(Term term, uint64_t factor) {
    if (term.is_plain_register()) {
      term.index = std::exchange(term.base, kNoRegister);
      term.scale = 1;
    }
    term.constant *= factor;
    term.granules *= factor;
    term.scale *= factor;
    return term;
  }

  bool multiply(Term a, Term b) {
    if (!b.is_constant()) std::swap(a, b);
    return (a.base == kNoRegister || a.is_plain_register()) && b.is_constant() &&
           push(times(a, b.constant));
  }

  bool binary(uint8_t op) {
    Term b = pop();
    Term a = pop();
    if (op == DW_OP_plus) return add(a, b);
    if (op == DW_OP_minus) return multiply(b, {.constant = ~uint64_t{0}}) && add(a, pop());
    if (op == DW_OP_mul) return multiply(a, b);
    if (op == DW_OP_shl && !a.is_constant() && b.is_constant() && b.constant < 16)
      return multiply(a, {.constant = uint64_t{1} << b.constant});
    if (op == DW_OP_and && b.base == kPc) std::swap(a, b);
    if (op == DW_OP_and && a.base == kPc && !a.loaded && a.index == kNoRegister &&
        b.constant < kPcBitsPeriod) {
      a = {.constant = address_ + a.constant, .granules = a.granules};
      depends_on_address_ = true;
    }
    if (!a.is_constant() || !b.is_constant()) return false;
    const auto result = fold(op, as_signed(a.constant), as_signed(b.constant), arch_.word_size * 8);
    return result && push_constant(*result);
  }

  bool unary(uint8_t op) {
    const Term a = pop();
    const bool negate = op == DW_OP_neg || as_signed(a.constant) < 0;
    if (!a.is_constant()) return false;
    if (op == DW_OP_not) return push_constant(~a.constant);
    return push_constant(negate ? -a.constant : a.constant);
  }

  bool jump_if(const Term& condition) {
    const auto distance = reader_.read<int16_t>();
    if (as_signed(condition.constant) != 0) {
      reader_ = ByteReader(expression_, reader_.offset() + distance);
    }
    return condition.is_constant();
  }

  bool step(uint8_t op) {
    if (op >= DW_OP_lit0 && op <= DW_OP_lit31) return push_constant(op - DW_OP_lit0);
    if (op >= DW_OP_reg0 && op <= DW_OP_reg31) return push_register(op - DW_OP_reg0, 0);
    if (op >= DW_OP_breg0 && op <= DW_OP_breg31) {
      return push_register(op - DW_OP_breg0, reader_.sleb());
    }
    switch (op) {
      case DW_OP_const1u: return push_constant(reader_.u8());
      case DW_OP_const1s: return push_constant(sign_extend(reader_.u8(), 8));
      case DW_OP_const2u: return push_constant(reader_.u16());
      case DW_OP_const2s: return push_constant(reader_.read<int16_t>());
      case DW_OP_const4u: return push_constant(reader_.u32());
      case DW_OP_const4s: return push_constant(reader_.read<int32_t>());
      case DW_OP_const8u:
      case DW_OP_const8s: return push_constant(reader_.u64());
      case DW_OP_constu: return push_constant(reader_.uleb());
      case DW_OP_consts: return push_constant(reader_.sleb());
      case DW_OP_regx: return push_register(reader_.uleb(), 0);
      case DW_OP_bregx: {
        const uint64_t number = reader_.uleb();
        return push_register(number, reader_.sleb());
      }
      case DW_OP_dup: return push(peek(0));
      case DW_OP_over: return push(peek(1));
      case DW_OP_pick: return push(peek(reader_.u8()));
      case DW_OP_drop: pop(); return true;
      case DW_OP_swap: std::swap(peek(0), peek(1)); return true;
      case DW_OP_rot:
        std::swap(peek(0), peek(1));
        std::swap(peek(1), peek(2));
        return true;
      case DW_OP_deref: return load();
      case DW_OP_deref_size: return reader_.u8() == arch_.word_size && load();
      case DW_OP_plus_uconst: return add(pop(), {.constant = reader_.uleb()});
      case DW_OP_abs:
      case DW_OP_neg:
      case DW_OP_not: return unary(op);
      case DW_OP_skip: return jump_if({.constant = 1});
      case DW_OP_bra: return jump_if(pop());
      case DW_OP_nop: return true;
      default: return op >= DW_OP_and && op <= DW_OP_ne && binary(op);
    }
  }

  const Arch& arch_;
  Bytes expression_;
  ByteReader reader_;
  Address address_;
  SmallStack<Term, 8> stack_;
  bool depends_on_address_ = false;
};

}  // namespace

ReducedExpression reduce_expression(const Arch& arch, Bytes expression, ExpressionUse use,
                                    Address address) {
  return Reducer(arch, expression, address).run(use);
}

std::optional<uint64_t> reduce_to_constant(const Arch& arch, Bytes expression) {
  return Reducer(arch, expression, 0).run_to_constant();
}

}  // namespace unspool
