// x86-64 and i386.
//
// LLVM has an opcode for each width and each choice of operands, with a regular name: ADD64ri8_ND
// is the mnemonic ADD, 64 bits wide, of a register and an immediate, with APX's new destination.
// Each opcode is sorted by that name when it is first met. The few dozen mnemonics that move
// values, the stack or the PC are modelled here, and x86_unmodelled.cpp has the rest.
#include <llvm/ADT/StringExtras.h>

#include "emulator/decode/x86_bytes.h"
#include "emulator/decode/x86_forms.h"
#include "emulator/decode/x86_unmodelled.h"

namespace unspool {
namespace {

using Op = Effect::Op;
using Form = X86Form;
using Kind = X86Operand::Kind;
using enum X86Registers::Number;

struct Opcode {
  bool is_known = false;
  Form form = Form::unmodelled;
  uint8_t bits = 0;         // the number after the mnemonic
  uint8_t source_bits = 0;  // the number that ends the name
  X86Writes writes;
};

// In the order of x86's encoding.
constexpr std::array kConditions{Condition::overflow,       Condition::no_overflow,
                                 Condition::below,          Condition::above_or_equal,
                                 Condition::equal,          Condition::not_equal,
                                 Condition::below_or_equal, Condition::above,
                                 Condition::negative,       Condition::not_negative,
                                 Condition::unknown,        Condition::unknown,
                                 Condition::less,           Condition::greater_or_equal,
                                 Condition::less_or_equal,  Condition::greater};

// Each lift_ method returns false, with nothing emitted, for an instruction that it does not model.
class Modelling {
 public:
  Modelling(const Opcode& opcode, X86Instruction& instruction)
      : opcode_(opcode),
        form_(opcode.form),
        size_(opcode.bits / 8),
        word_(instruction.word),
        x86_(instruction),
        draft_(instruction.draft),
        value_(instruction.value) {}

  bool lift() {
    if (form_ < Form::jump) return false;
    if (form_ < Form::push) return lift_flow();
    if (form_ < Form::nop) return lift_stack();
    if (x86_.find(Kind::other_register) != nullptr) return false;
    return form_ < Form::compare ? lift_move() : lift_arithmetic();
  }

 private:
  Register numbered(unsigned number) const { return x86_.registers.numbered(number); }

  void branch(Flow flow, Condition condition = Condition::always) {
    const bool is_absolute = x86_.decoded.name.starts_with("JMPABS");
    const bool is_relative = x86_[0].is(Kind::immediate) && !is_absolute;
    if (is_relative && x86_[0].immediate == kUnrelocatedBranch && draft_.size > sizeof(int32_t)) {
      draft_.emit({Op::data, value_});
      draft_.branch_to(flow, value_);
      draft_.condition = condition;
    } else if (is_relative) {
      draft_.branch(flow, draft_.size + x86_[0].immediate, condition);
    } else {
      draft_.branch_to(flow, x86_.read(x86_[0], word_));
    }
  }

  bool lift_flow() {
    // With a 16-bit operand, processors disagree on where a branch goes, and even on its length.
    if (x86_.prefixes.short_operand && form_ <= Form::ret) return trap(/*is_exotic=*/true);
    switch (form_) {
      case Form::jump: branch(Flow::jump); break;
      case Form::jump_if: branch(Flow::jump, kConditions.at(x86_[1].immediate)); break;
      case Form::jump_on_counter: branch(Flow::jump, Condition::unknown); break;
      case Form::loop:
      case Form::transaction:
        draft_.overwrite(numbered(form_ == Form::loop ? cx : ax));
        branch(Flow::jump, Condition::unknown);
        break;
      case Form::call: branch(Flow::call); break;
      case Form::ret:
        draft_.pops = x86_[0].immediate;
        draft_.load(value_, kSp, 0, word_);
        draft_.add(kSp, kSp, word_ + draft_.pops);
        draft_.branch_to(Flow::ret, value_);
        break;
      case Form::system_call:
        for (const unsigned number : {ax, cx, r11}) draft_.overwrite(numbered(number));
        break;
      case Form::interrupt:
        if (x86_.decoded.name == "INT3") return trap(/*is_exotic=*/false);
        draft_.overwrite(numbered(ax));
        break;
      default: return trap(form_ == Form::leave_program);
    }
    return true;
  }

  bool trap(bool is_exotic) {
    draft_.flow = Flow::trap;
    draft_.is_exotic = is_exotic;
    return true;
  }

  void push(Register from, uint16_t size) {
    draft_.store(from, kSp, -size, size);
    draft_.add(kSp, kSp, -size);
  }

  void pop(Register to, uint16_t size) {
    draft_.load(to, kSp, 0, size);
    draft_.add(kSp, kSp, size);
    if (size < word_ && to != value_) draft_.overwrite(to);
  }

  void pop(const X86Operand& operand, uint16_t size) {
    if (operand.is(Kind::general) && operand.reg() != kSp) return pop(operand.reg(), size);
    pop(value_, size);
    x86_.write(operand, value_, size);
  }

  bool lift_stack() {
    const uint16_t size = x86_.prefixes.short_operand ? 2 : word_;
    const bool has_two = x86_[1].is(Kind::general);  // APX's push2 and pop2
    switch (form_) {
      case Form::push:
        push(x86_.read(x86_[0], size), size);
        if (has_two) push(x86_.read(x86_[1], size), size);
        break;
      case Form::pop:
        pop(x86_[0], size);
        if (has_two) pop(x86_[1], size);
        break;
      case Form::push_other: push(kNoRegister, size); break;
      case Form::pop_other:
        draft_.add(kSp, kSp, size);
        draft_.sets_flags = true;
        draft_.is_exotic = x86_.decoded.description->implicit_defs().empty();  // to a segment
        break;
      case Form::push_all:
        draft_.add(value_, kSp);
        for (unsigned number = ax; number <= di; ++number)
          push(number == sp ? value_ : numbered(number), size);
        break;
      case Form::pop_all:
        for (int number = di; number >= ax; --number)
          pop(number == sp ? value_ : numbered(number), size);
        break;
      default:
        if (size != word_) return trap(/*is_exotic=*/true);
        if (form_ == Form::enter) {
          lift_enter();
        } else {
          draft_.add(kSp, kFp);
          pop(kFp, size);
        }
    }
    return true;
  }

  // A nested procedure also pushes a frame pointer for each level.
  void lift_enter() {
    const auto locals = static_cast<int64_t>(low_bits(x86_[0].immediate, 16));
    const auto display = static_cast<uint16_t>(low_bits(x86_[1].immediate, 5) * word_);
    push(kFp, word_);
    draft_.add(kFp, kSp);
    if (display != 0) draft_.store(kNoRegister, kSp, -display, display);
    draft_.add(kSp, kSp, -(locals + display));
  }

  bool lift_move() {
    const X86Operand& to = x86_[0];
    const X86Operand& from = x86_[1];
    switch (form_) {
      case Form::nop: return draft_.is_nop = true;
      case Form::move: return lift_plain_move(to, from);
      case Form::zero_extend:
      case Form::sign_extend: {
        const uint16_t size = opcode_.source_bits / 8;
        const bool is_signed = form_ == Form::sign_extend;
        if (from.is(Kind::memory)) {
          load(to, from, size, is_signed);
          return true;
        }
        draft_.extend(to.reg(), x86_.read(from, size), size, is_signed);
        if (is_signed || to.part.size < 4) x86_.narrow(to);
        return true;
      }
      case Form::widen_accumulator: draft_.extend(numbered(ax), numbered(ax), 4, true); return true;
      case Form::address: {
        x86_.access({Op::add, to.reg()}, from);
        const Effect& sum = draft_.list.back();
        // Assemblers pad i386 code with these.
        draft_.is_nop = word_ == 4 && size_ == 4 && sum.a == to.reg() && sum.constant == 0;
        x86_.narrow(to);
        return true;
      }
      case Form::exchange: return lift_exchange();
      case Form::exchange_add: return lift_exchange_add();
      default:
        if (size_ != word_ || from.reg() == kNoRegister) return false;
        draft_.emit({Op::select, to.reg(), from.reg(), x86_.read(x86_[2], size_)});
        return true;
    }
  }

  void load(const X86Operand& to, const X86Operand& memory, uint16_t size, bool is_signed) {
    x86_.access({is_signed ? Op::load_signed : Op::load, to.reg(), kNoRegister, kNoRegister, size},
                memory);
    if (is_signed || to.part.size < 4) x86_.narrow(to);
  }

  bool lift_plain_move(const X86Operand& to, const X86Operand& from) {
    if (to.is(Kind::immediate)) return false;
    if (to.is(Kind::memory)) {
      x86_.write(to, from.is(Kind::immediate) ? kNoRegister : x86_.read(from, size_), size_);
    } else if (from.is(Kind::memory)) {
      load(to, from, size_, false);
    } else if (size_ < 4) {
      draft_.overwrite(to.reg());
    } else if (from.is(Kind::immediate) && to.reg() != kNoRegister) {
      draft_.set(to.reg(), sign_extend(from.immediate, size_ * 8));
      draft_.displace_last();
      x86_.narrow(to);
    } else {
      draft_.is_nop = size_ == word_ && to.reg() == from.reg() && to.reg() != kNoRegister;
      x86_.write(to, x86_.read(from, size_), size_);
    }
    return true;
  }

  // The operands are both results and both sources; a result, a source and memory; or a result and
  // a source, with the accumulator understood.
  bool lift_exchange() {
    const X86Operand& reg = x86_[0];
    X86Operand other = x86_[2].is(Kind::memory) ? x86_[2] : x86_[1];
    if (x86_[2].is(Kind::none)) other = x86_.accumulator(size_);
    if (reg.reg() == kNoRegister || size_ < 4) {
      // xchg %ax, %ax is the usual nop of two bytes.
      draft_.is_nop = size_ == 2 && reg.reg() == other.reg() && reg.reg() != kNoRegister;
      return draft_.is_nop;
    }
    draft_.add(value_, x86_.read(other, size_));
    x86_.write(other, reg.reg(), size_);
    x86_.write(reg, value_, size_);
    return true;
  }

  // Adding a zero this way is a fence, which may be aimed at the return address.
  bool lift_exchange_add() {
    const Register reg = x86_[0].reg();
    if (!x86_[2].is(Kind::memory) || size_ != word_ || reg == kNoRegister) return false;
    const Register pointer = x86_.pointer;
    x86_.access({Op::load, value_, kNoRegister, kNoRegister, size_}, x86_[2]);
    Effect address = draft_.list.back();
    address.op = Op::add;
    address.to = pointer;
    address.amount = 0;
    draft_.emit(address);
    draft_.add_scaled(reg, value_, reg, 0);
    draft_.store(reg, pointer, 0, size_);
    draft_.add(reg, value_);
    return draft_.sets_flags = true;
  }

  bool lift_arithmetic() {
    // A result that LLVM does not list is the first source, which may be the accumulator.
    const bool on_accumulator = x86_[0].is(Kind::immediate);
    const size_t first = x86_.decoded.description->getNumDefs();
    const X86Operand to = on_accumulator ? x86_.accumulator(size_) : x86_[0];
    const X86Operand left = on_accumulator ? to : x86_[first];
    X86Operand right = on_accumulator ? x86_[0] : x86_[first + 1];
    if (right.is(Kind::none)) {
      if (x86_.decoded.name.contains("CL")) return false;
      right = {.kind = Kind::immediate, .immediate = 1};
    }
    right.immediate = sign_extend(right.immediate, size_ * 8);

    if (form_ == Form::compare) {
      lift_compare(left, right);
    } else if ((first != 0 || !to.is(Kind::memory) || !changes_nothing(right)) &&
               !lift_operation(to, left, right)) {
      return false;
    }
    draft_.sets_flags = !x86_.decoded.description->implicit_defs().empty();
    return true;
  }

  // Stack probes and fences touch memory without changing it.
  bool changes_nothing(const X86Operand& right) const {
    return right.is(Kind::immediate) && right.immediate == (form_ == Form::bit_and ? -1 : 0);
  }

  void lift_compare(const X86Operand& left, const X86Operand& right) {
    const auto is_followed = [](const X86Operand& operand) {
      return operand.reg() != kNoRegister && !operand.part.is_high_byte;
    };
    const uint64_t constant = low_bits(right.immediate, size_ * 8);
    if (left.is(Kind::memory) && right.is(Kind::immediate)) {
      const uint16_t bound = std::min<uint64_t>(constant, UINT16_MAX);
      x86_.access({Op::compare_memory, kNoRegister, kNoRegister, kNoRegister, bound}, left);
    } else if (is_followed(left) && (is_followed(right) || right.is(Kind::immediate))) {
      draft_.compare(left.reg(), right.reg(), size_, static_cast<int64_t>(constant));
    }
  }

  bool lift_operation(const X86Operand& to, const X86Operand& left, const X86Operand& right) {
    const bool in_memory = to.is(Kind::memory);
    if (size_ < 4 || (in_memory && size_ != word_)) return false;
    // Each source that is not a followed register needs the one temporary.
    const bool by_constant = right.is(Kind::immediate);
    if (!by_constant && left.reg() == kNoRegister && right.reg() == kNoRegister) return false;
    const bool with_itself = left.reg() == right.reg() && left.reg() != kNoRegister;
    const Register result = in_memory ? value_ : to.reg();
    const auto read = [&](const X86Operand& operand) { return x86_.read(operand, size_); };
    const bool subtracts = form_ == Form::subtract || form_ == Form::decrement;

    const bool with_zero = by_constant && right.immediate == 0 && !in_memory;
    if ((with_itself && (form_ == Form::bit_and || form_ == Form::bit_or)) ||
        (with_zero && (form_ == Form::bit_or || form_ == Form::bit_xor))) {
      if (to.reg() != left.reg()) draft_.add(result, left.reg());
    } else if (with_itself && (form_ == Form::bit_xor || subtracts)) {
      draft_.set(result, 0);
      return true;
    } else if (with_itself && form_ == Form::add) {
      draft_.add_scaled(result, kNoRegister, left.reg(), 1);
    } else if (form_ <= Form::decrement && by_constant) {
      draft_.add(result, read(left), subtracts ? -right.immediate : right.immediate);
    } else if (form_ <= Form::subtract) {
      const Register a = read(left);
      draft_.emit({subtracts ? Op::subtract : Op::add, result, a, read(right)});
    } else if (form_ == Form::bit_and && by_constant && !in_memory) {
      draft_.mask(result, read(left), right.immediate);
    } else if (form_ == Form::shift_left && by_constant && !in_memory &&
               low_bits(right.immediate, 8) < 32) {
      draft_.add_scaled(result, kNoRegister, read(left), low_bits(right.immediate, 8));
    } else if ((form_ == Form::rotate_left || form_ == Form::rotate_right) && by_constant &&
               !in_memory && size_ == word_) {
      const int64_t bits = form_ == Form::rotate_left ? right.immediate : -right.immediate;
      draft_.emit({Op::rotate, result, read(left), kNoRegister,
                   static_cast<uint16_t>(bits & (word_ * 8 - 1))});
    } else {
      return false;
    }
    if (in_memory) {
      x86_.write(to, result, size_);
    } else {
      x86_.narrow(to);
    }
    return true;
  }

  const Opcode& opcode_;
  Form form_;
  uint16_t size_;
  uint16_t word_;
  X86Instruction& x86_;
  Draft& draft_;
  Register value_;
};

class X86Lifter final : public Lifter {
 public:
  explicit X86Lifter(const Arch& arch)
      : arch_(arch), llvm_(arch), registers_(arch, llvm_), opcodes_(llvm_.opcode_count()) {}

  Encoding measure(const uint8_t* code, bool /*thumb*/) const override {
    return measure_x86(code, arch_.word_size == 8);
  }

  bool lift(Bytes code, bool /*thumb*/, Draft& draft) override {
    const RespeltX86 respelt = respell_x86(code, arch_.word_size == 8);
    const auto decoded = llvm_.decode(respelt.bytes);
    if (!decoded) return lift_avx10(arch_, registers_, code, draft);
    draft.size = respelt.dropped + decoded->size;
    X86Instruction instruction(arch_, registers_, *decoded, respelt.prefixes, draft);
    Opcode& opcode = opcodes_[decoded->inst.getOpcode()];
    if (!opcode.is_known) opcode = sort_opcode(instruction);
    if (opcode.form == Form::prefix) return false;
    draft.is_exotic = decoded->size > 1 && code[0] == 0 && code[1] == 0;
    if (Modelling(opcode, instruction).lift()) return true;
    lift_unmodelled_x86(llvm_, opcode.writes, instruction);
    return !decoded->changes_flow();
  }

 private:
  Opcode sort_opcode(const X86Instruction& instruction) const {
    const llvm::StringRef name = instruction.decoded.name;
    const llvm::StringRef mnemonic =
        name.take_while([](char letter) { return llvm::isUpper(letter) || letter == '_'; });
    const auto number_in = [](llvm::StringRef digits) {
      uint8_t number = 0;
      digits.getAsInteger(10, number);
      return number;
    };
    return {true, name.ends_with("_PREFIX") ? Form::prefix : x86_form_of(mnemonic),
            number_in(name.drop_front(mnemonic.size()).take_while(llvm::isDigit)),
            number_in(name.substr(name.find_last_not_of("0123456789") + 1)),
            x86_writes_of(llvm_, instruction.decoded, mnemonic,
                          instruction.find(Kind::memory) != nullptr)};
  }

  const Arch& arch_;
  LlvmMc llvm_;
  X86Registers registers_;
  std::vector<Opcode> opcodes_;
};

}  // namespace

std::unique_ptr<Lifter> make_x86_lifter(const Arch& arch) {
  return std::make_unique<X86Lifter>(arch);
}

}  // namespace unspool
