// 64-bit RISC-V, through LLVM alone.
//
// There are no flags: a branch compares two registers itself. Calls, jumps and returns are all
// `jal` or `jalr`, and differ only in which registers they name. A compressed instruction has the
// operands of the full one that it stands for, but for the few that leave one implicit.
//
// Zcmp's pushes and pops reuse the encodings of compressed floating-point stores, and vendors share
// theirs with each other, so the file's attributes say which to decode.
//
// How much a vector store writes depends on `vl`, which an earlier instruction set. The second
// temporary carries a bound on it from there.
#include <llvm/ADT/StringMap.h>

#include "emulator/decode/llvm_mc.h"
#include "emulator/decode/word.h"

namespace unspool {
namespace {

using Op = Effect::Op;

enum class Form : uint8_t {
  add_constant,
  add_scaled,
  subtract,
  multiply,
  mask,
  shift_left,
  shift_right,
  move,
  move_if_same,  // its two sources
  move_if_zero,  // its constant
  extend,
  constant,
  upper,
  upper_address,
  load,
  store,
  branch,
  branch_on_zero,
  jump,
  jump_register,
  trap,
  system_call,
  nop,
  from_float,
  move_float,
  vector_length,
  load_pair,
  store_pair,
};

struct Rule {
  Form form;
  uint16_t amount = 0;  // a size in bytes, a shift, or a Condition
  bool is_signed = false;
  bool word_result = false;  // the low 32 bits of the result, sign-extended
  bool word_index = false;   // the low 32 bits of the first source, zero-extended
};

constexpr Rule branch_if(Condition condition) {
  return {Form::branch, std::to_underlying(condition)};
}

// By LLVM's name for the opcode, without "C_" or a trailing "SP".
const llvm::StringMap<Rule>& rules() {
  using enum Form;
  static const llvm::StringMap<Rule> table{
      {"ADDI", {add_constant}},
      {"ADDI16", {add_constant}},
      {"ADDI4SPN", {add_constant}},
      {"ADDIW", {.form = add_constant, .word_result = true}},
      {"ADD", {add_scaled}},
      {"ADDW", {.form = add_scaled, .word_result = true}},
      {"SH1ADD", {add_scaled, 1}},
      {"SH2ADD", {add_scaled, 2}},
      {"SH3ADD", {add_scaled, 3}},
      {"ADD_UW", {.form = add_scaled, .word_index = true}},
      {"SH2ADD_UW", {.form = add_scaled, .amount = 2, .word_index = true}},
      {"SH3ADD_UW", {.form = add_scaled, .amount = 3, .word_index = true}},
      {"SUB", {subtract}},
      {"MUL", {multiply}},
      {"ANDI", {mask}},
      {"SLLI", {shift_left}},
      {"SRLI", {shift_right}},
      {"SLLI_UW", {.form = shift_left, .word_index = true}},
      {"MV", {move}},
      {"OR", {move_if_same}},
      {"AND", {move_if_same}},
      {"ORI", {move_if_zero}},
      {"XORI", {move_if_zero}},
      {"ZEXT_B", {extend, 1}},
      {"ZEXT_H", {extend, 2}},
      {"ZEXT_H_RV64", {extend, 2}},
      {"ZEXT_W", {extend, 4}},
      {"LI", {constant}},
      {"LUI", {upper}},
      {"AUIPC", {upper_address}},
      {"LD", {load, 8}},
      {"LW", {load, 4, true}},
      {"LWU", {load, 4}},
      {"LH", {load, 2, true}},
      {"LHU", {load, 2}},
      {"LB", {load, 1, true}},
      {"LBU", {load, 1}},
      {"FLD", {load, 8}},
      {"FLW", {load, 4}},
      {"SD", {store, 8}},
      {"SW", {store, 4}},
      {"SH", {store, 2}},
      {"SB", {store, 1}},
      {"FSD", {store, 8}},
      {"FSW", {store, 4}},
      {"FSH", {store, 2}},
      {"BEQ", branch_if(Condition::equal)},
      {"BNE", branch_if(Condition::not_equal)},
      {"BLT", branch_if(Condition::less)},
      {"BGE", branch_if(Condition::greater_or_equal)},
      {"BLTU", branch_if(Condition::below)},
      {"BGEU", branch_if(Condition::above_or_equal)},
      {"BEQZ", {branch_on_zero}},
      {"BNEZ", {branch_on_zero}},
      {"JAL", {jump}},
      {"J", {jump}},
      {"JALR", {jump_register}},
      {"JR", {jump_register}},
      {"EBREAK", {trap}},
      {"UNIMP", {trap}},
      {"MRET", {trap}},
      {"SRET", {trap}},
      {"MNRET", {trap}},
      {"DRET", {trap}},
      {"ECALL", {system_call}},
      {"NOP", {nop}},
      {"TH_SDD", {store_pair}},
      {"TH_LDD", {load_pair}},
      {"FMV_X_D", {from_float}},
      {"FSGNJ_D", {move_float}},
      {"FMV_D_X", {move}},
      {"CSRRS", {vector_length}},
  };
  return table;
}

class RiscvLifter final : public Lifter {
 public:
  RiscvLifter(const Arch& arch, Extensions extensions)
      : arch_(arch),
        llvm_(arch, extensions),
        link_(arch.link_register.value_or(kNoRegister)),
        value_(temporary(arch, 0)),
        most_elements_(temporary(arch, 1)) {}

  Encoding measure(const uint8_t* code, bool /*thumb*/) const override {
    return {static_cast<uint8_t>((code[0] & 3) == 3 ? 4 : 2)};
  }

  bool lift(Bytes code, bool /*thumb*/, Draft& draft) override {
    const auto decoded = llvm_.decode(code);
    if (!decoded) return false;
    draft.size = decoded->size;
    inst_ = &decoded->inst;
    llvm::StringRef name = decoded->name;
    if (name.consume_front("C_")) name.consume_back("SP");
    const auto rule = rules().find(name);
    if (rule != rules().end() &&
        (lift_flow(rule->second, name, draft) || lift_data(rule->second, draft)))
      return true;

    const Word word{static_cast<uint32_t>(ByteReader(code).sized(draft.size <= 2 ? 2 : 4))};
    if (name.consume_front("CM_")) return lift_code_size_instruction(name, word, draft);

    llvm_.clobber(*decoded, draft);
    if (name == "VMV_X_S") draft.lose_instead(draft.overwrites);
    if (name.starts_with("VSET")) bound_vector_length(word, draft);
    if (decoded->description->mayStore()) lift_unmodelled_store(*decoded, word, draft);
    return !decoded->changes_flow();
  }

 private:
  Register x(unsigned number) const { return number == 0 ? kNoRegister : arch_.by_dwarf[number]; }
  Register saved(unsigned index) const { return x(index < 2 ? 8 + index : 16 + index); }

  // Zcmp and Zcmt.
  bool lift_code_size_instruction(llvm::StringRef name, Word word, Draft& draft) const {
    const Register a0 = x(10);
    const Register a1 = x(11);
    if (name == "MVSA01") {
      draft.add(saved(word.field(9, 7)), a0);
      draft.add(saved(word.field(4, 2)), a1);
    } else if (name == "MVA01S") {
      draft.add(a0, saved(word.field(9, 7)));
      draft.add(a1, saved(word.field(4, 2)));
    } else if (name == "JT" || name == "JALT") {
      draft.lose(value_);
      draft.branch_to(name == "JT" ? Flow::jump : Flow::call, value_);
      draft.link = name == "JT" ? kNoRegister : link_;
    } else {
      lift_push_or_pop(name == "PUSH", word, draft);
      if (name == "POPRETZ") draft.set(a0, 0);
      if (name.starts_with("POPRET")) draft.branch_to(Flow::ret, link_);
    }
    return true;
  }

  // The list is ra, then s0 onwards, and its last register is at the top of the frame.
  void lift_push_or_pop(bool pushes, Word word, Draft& draft) const {
    const unsigned list = word.field(7, 4);
    const int count = list == 15 ? 13 : static_cast<int>(list) - 3;  // s10 and s11 go together
    const int frame = 16 * ((count + 1) / 2 + static_cast<int>(word.field(3, 2)));
    for (int i = 0; i < count; ++i) {
      const Register reg = i == 0 ? link_ : saved(i - 1);
      const int below_top = 8 * (count - i);
      if (pushes) {
        draft.store(reg, kSp, -below_top, 8);
      } else {
        draft.load(reg, kSp, frame - below_top, 8);
      }
    }
    draft.add(kSp, kSp, pushes ? -frame : frame);
  }

  // `vl` is at most what was asked for. To ask with x0 is to ask for the most, or to keep it.
  void bound_vector_length(Word word, Draft& draft) const {
    constexpr int64_t kMostElements = 1 << 16;
    const unsigned asked = word.field(19, 15);
    if (word.field(31, 30) == 3) {
      draft.set(most_elements_, asked);
    } else if (asked != 0) {
      draft.add(most_elements_, x(asked));
    } else if (word.field(11, 7) != 0) {
      draft.set(most_elements_, kMostElements);
    }
  }

  void lift_unmodelled_store(const LlvmMc::Decoded& decoded, Word word, Draft& draft) const {
    const Register base = x(word.field(19, 15));
    const unsigned width = word.field(14, 12);
    if (word.is("xxxxx xx xxxxx bbbbb www xxxxx 0101111")) {  // atomics
      draft.maybe_store(base, 0, 1 << width);
    } else if (decoded.name.starts_with("VS")) {
      lift_vector_store(word, base, 1 << width % 4, draft);
    } else if (decoded.name.starts_with("CBO_") || decoded.name.starts_with("PREFETCH_") ||
               decoded.name.ends_with("SSPUSH")) {
      constexpr int kLargestBlock = 4096;
      if (decoded.name == "CBO_ZERO") draft.maybe_store(base, -kLargestBlock, 2 * kLargestBlock);
    } else {
      constexpr uint16_t kFarthestOffset = 2048;
      llvm_.store_near_operands(decoded, kFarthestOffset, draft);
    }
  }

  void lift_vector_store(Word word, Register base, uint16_t element, Draft& draft) const {
    const auto segment = static_cast<uint16_t>(element * (word.field(31, 29) + 1));
    if (word.is("fff 0 00 x 00000 bbbbb www vvvvv 0100111")) {  // one segment after another
      draft.maybe_store_each(base, segment, most_elements_);
    } else if (word.is("fff 0 00 1 01000 bbbbb 000 vvvvv 0100111")) {  // whole registers
      draft.maybe_store(base, 0, Effect::kUnbounded);
    } else if (word.is("000 0 00 1 01011 bbbbb 000 vvvvv 0100111")) {  // a mask
      draft.add(value_, most_elements_, 7);
      draft.emit({Op::shift_right, value_, value_, kNoRegister, 3});
      draft.maybe_store_each(base, 1, value_);
    } else {
      const bool is_strided = !word.bit(26);
      if (is_strided) draft.maybe_store(base, 0, segment);
      draft.store_somewhere(value_);
    }
  }

  Register reg(unsigned index) const { return llvm_.register_in(inst_->getOperand(index)); }
  int64_t constant() const { return inst_->getOperand(inst_->getNumOperands() - 1).getImm(); }

  bool lift_flow(const Rule& rule, llvm::StringRef name, Draft& draft) const {
    const bool compressed = draft.size == 2;
    switch (rule.form) {
      case Form::branch:
        draft.compare(reg(0), reg(1), 8);
        draft.branch(Flow::jump, constant(), static_cast<Condition>(rule.amount));
        return true;
      case Form::branch_on_zero:
        draft.branch(Flow::jump, constant(), Condition::unknown);
        return true;
      case Form::jump:
        draft.link = compressed ? kNoRegister : reg(0);
        draft.branch(draft.link == kNoRegister ? Flow::jump : Flow::call, constant());
        return true;
      case Form::jump_register: {
        const Register base = reg(compressed ? 0 : 1);
        draft.link = compressed ? (name == "JALR" ? link_ : kNoRegister) : reg(0);
        draft.add(value_, base, compressed ? 0 : constant());
        const bool returns = base == link_ && (compressed || constant() == 0);
        // A PLT stub links to a temporary only to tell the resolver which stub it is.
        const bool calls = draft.link != kNoRegister && draft.link != arch_.find_register("t1");
        if (!calls) draft.overwrite(draft.link);
        if (!calls && base == arch_.find_register("t0")) draft.other_link = base;
        draft.branch_to(calls ? Flow::call : (returns ? Flow::ret : Flow::jump), value_);
        return true;
      }
      case Form::trap: draft.flow = Flow::trap; return true;
      case Form::system_call:
        draft.overwrite(arch_.find_register("a0").value_or(kNoRegister));
        return true;
      case Form::nop: return draft.is_nop = true;
      default: return false;
    }
  }

  bool lift_data(const Rule& rule, Draft& draft) const {
    const Register to = reg(0);
    Register from = reg(1);
    if (rule.word_index) draft.extend(value_, std::exchange(from, value_), 4, false);
    switch (rule.form) {
      case Form::add_constant:
        draft.is_nop = to == kNoRegister;
        draft.add(to, from, constant());
        break;
      case Form::add_scaled: draft.add_scaled(to, reg(2), from, rule.amount); break;
      case Form::subtract: draft.subtract(to, from, reg(2)); break;
      case Form::multiply: draft.emit({Op::multiply, to, from, reg(2)}); break;
      case Form::mask: draft.mask(to, from, constant()); break;
      case Form::shift_left: draft.add_scaled(to, kNoRegister, from, constant()); break;
      case Form::shift_right:
        draft.emit({Op::shift_right, to, from, kNoRegister, static_cast<uint16_t>(constant())});
        break;
      case Form::move: draft.add(to, from); break;
      case Form::move_if_same:
      case Form::move_if_zero:
        if (rule.form == Form::move_if_same ? from != reg(2) : constant() != 0) return false;
        draft.add(to, from);
        break;
      case Form::extend: draft.extend(to, from, rule.amount, false); break;
      case Form::constant: draft.set(to, constant()); break;
      case Form::upper: draft.set(to, sign_extend(constant() << 12, 32)); break;
      case Form::upper_address: draft.partial_address(to, sign_extend(constant() << 12, 32)); break;
      case Form::load:
        draft.load(to, from, constant(), rule.amount, rule.is_signed);
        if (to >= arch_.general_count && rule.amount < 8) draft.overwrite(to);
        break;
      case Form::store:
        draft.store(to, from, constant(), rule.amount);
        // A store near address zero is how some programs stop themselves.
        if (from == kNoRegister) draft.flow = Flow::trap;
        break;
      case Form::from_float: from == kNoRegister ? draft.lose(to) : draft.add(to, from); break;
      case Form::move_float:
        if (inst_->getOperand(1).getReg() != inst_->getOperand(2).getReg()) return false;
        from == kNoRegister ? draft.lose(to) : draft.add(to, from);
        break;
      case Form::load_pair:
      case Form::store_pair: lift_pair(rule.form == Form::load_pair, draft); break;
      case Form::vector_length: {
        constexpr int64_t kVlenb = 0xc22;
        if (inst_->getOperand(1).getImm() != kVlenb) return false;
        draft.emit({Op::add_vectors, to, kNoRegister, kNoRegister, 0, 1});
        break;
      }
      default: return false;
    }
    if (rule.word_result) draft.extend(to, to, 4, true);
    return true;
  }

  // T-Head's th.ldd and th.sdd, with which clang saves registers.
  void lift_pair(bool loads, Draft& draft) const {
    const int64_t offset = inst_->getOperand(3).getImm() * 16;
    draft.add(value_, reg(2));
    for (const unsigned i : {0, 1}) {
      if (loads) {
        draft.load(reg(i), value_, offset + 8 * i, 8);
      } else {
        draft.store(reg(i), value_, offset + 8 * i, 8);
      }
    }
  }

  const Arch& arch_;
  LlvmMc llvm_;
  Register link_;
  Register value_;
  Register most_elements_;
  const llvm::MCInst* inst_ = nullptr;
};

}  // namespace

std::unique_ptr<Lifter> make_riscv_lifter(const Arch& arch, Extensions extensions) {
  return std::make_unique<RiscvLifter>(arch, extensions);
}

}  // namespace unspool
