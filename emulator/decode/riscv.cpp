// 64-bit RISC-V, through LLVM alone.
//
// There are no flags: a branch compares two registers itself. Calls, jumps and returns are all
// `jal` or `jalr`, and differ only in which registers they name. A compressed instruction has the
// operands of the full one that it stands for, but for the few that leave one implicit.
#include <llvm/ADT/StringMap.h>

#include "emulator/decode/llvm_mc.h"

namespace unspool {
namespace {

using Op = Effect::Op;

enum class Form : uint8_t {
  add_constant,
  add_scaled,
  subtract,
  mask,
  shift_left,
  shift_right,
  move,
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
      {"ANDI", {mask}},
      {"SLLI", {shift_left}},
      {"SRLI", {shift_right}},
      {"SLLI_UW", {.form = shift_left, .word_index = true}},
      {"MV", {move}},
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
      {"ECALL", {system_call}},
      {"NOP", {nop}},
      {"FMV_X_D", {from_float}},
      {"FSGNJ_D", {move_float}},
      {"FMV_D_X", {move}},
      {"CSRRS", {vector_length}},
  };
  return table;
}

class RiscvLifter final : public Lifter {
 public:
  explicit RiscvLifter(const Arch& arch)
      : arch_(arch),
        llvm_(arch, false),
        link_(arch.link_register.value_or(kNoRegister)),
        value_(temporary(arch, 0)) {}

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

    llvm_.clobber(*decoded, draft);
    // Atomics and vector stores have their base in the usual field, and no offset.
    const Register base =
        arch_.from_dwarf(ByteReader(code).sized(draft.size) >> 15 & 31).value_or(kNoRegister);
    const bool is_atomic = name.starts_with("AMO") || name.starts_with("SC_");
    if (is_atomic && base != kNoRegister) draft.maybe_store(base, 0, name.contains("_D") ? 8 : 4);
    return !decoded->changes_flow();
  }

 private:
  Register reg(unsigned index) const { return llvm_.register_in(inst_->getOperand(index)); }
  int64_t constant() const { return inst_->getOperand(inst_->getNumOperands() - 1).getImm(); }

  bool lift_flow(const Rule& rule, llvm::StringRef name, Draft& draft) const {
    const bool compressed = draft.size == 2;
    switch (rule.form) {
      case Form::branch:
        draft.compare(reg(0), reg(1));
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
        const bool calls = draft.link == link_ || draft.link == arch_.find_register("t0");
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
      case Form::mask: draft.mask(to, from, constant()); break;
      case Form::shift_left: draft.add_scaled(to, kNoRegister, from, constant()); break;
      case Form::shift_right:
        draft.emit({Op::shift_right, to, from, kNoRegister, static_cast<uint16_t>(constant())});
        break;
      case Form::move: draft.add(to, from); break;
      case Form::extend: draft.extend(to, from, rule.amount, false); break;
      case Form::constant: draft.set(to, constant()); break;
      case Form::upper: draft.set(to, sign_extend(constant() << 12, 32)); break;
      case Form::upper_address: draft.address(to, sign_extend(constant() << 12, 32)); break;
      case Form::load:
        draft.load(to, from, constant(), rule.amount, rule.is_signed);
        if (to >= arch_.general_count && rule.amount < 8) draft.overwrite(to);
        break;
      case Form::store: draft.store(to, from, constant(), rule.amount); break;
      case Form::from_float: from == kNoRegister ? draft.lose(to) : draft.add(to, from); break;
      case Form::move_float:
        if (inst_->getOperand(1).getReg() != inst_->getOperand(2).getReg()) return false;
        from == kNoRegister ? draft.lose(to) : draft.add(to, from);
        break;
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

  const Arch& arch_;
  LlvmMc llvm_;
  Register link_;
  Register value_;
  const llvm::MCInst* inst_ = nullptr;
};

}  // namespace

std::unique_ptr<Lifter> make_riscv_lifter(const Arch& arch) {
  return std::make_unique<RiscvLifter>(arch);
}

}  // namespace unspool
