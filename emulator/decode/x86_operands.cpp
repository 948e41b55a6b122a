#include "emulator/decode/x86_operands.h"

namespace unspool {
namespace {

using Op = Effect::Op;

Condition condition_of_jump(unsigned id) {
  switch (id) {
    case X86_INS_JMP: return Condition::always;
    case X86_INS_JE: return Condition::equal;
    case X86_INS_JNE: return Condition::not_equal;
    case X86_INS_JA: return Condition::above;
    case X86_INS_JAE: return Condition::above_or_equal;
    case X86_INS_JB: return Condition::below;
    case X86_INS_JBE: return Condition::below_or_equal;
    default: return Condition::unknown;
  }
}

// regs[base] + offset
struct Place {
  Register base;
  int64_t offset;
  bool is_displaced = false;
};

// One instruction. Each lift_ method returns false to leave the instruction to LLVM.
class Lifting {
 public:
  Lifting(const Arch& arch, const RegisterMap& map, const cs_insn& insn, Draft& draft)
      : word_(arch.word_size),
        map_(map),
        insn_(insn),
        x86_(insn.detail->x86),
        first_(x86_.operands[0]),
        second_(x86_.operands[1]),
        draft_(draft),
        value_(temporary(arch, 0)),
        pointer_(temporary(arch, 1)) {}

  bool lift() { return lift_flow() || lift_stack() || lift_move() || lift_arithmetic(); }

 private:
  Register register_in(const cs_x86_op& operand) const {
    return operand.type == X86_OP_REG ? map_[operand.reg] : kNoRegister;
  }
  bool is_word(const cs_x86_op& operand) const {
    return register_in(operand) != kNoRegister && operand.size == word_;
  }
  int64_t immediate(const cs_x86_op& operand) const {
    return sign_extend(operand.imm, std::max<unsigned>(first_.size, 1) * 8);
  }

  Place place_of(const x86_op_mem& memory) {
    const bool thread_local_data = memory.segment == X86_REG_FS || memory.segment == X86_REG_GS;
    const bool odd_index = memory.index != X86_REG_INVALID && map_.size_of(memory.index) != word_ &&
                           memory.index != X86_REG_EIZ && memory.index != X86_REG_RIZ;
    if (thread_local_data || odd_index || x86_.addr_size != word_) {
      draft_.emit({Op::data, pointer_});
      return {pointer_, 0};
    }
    if (memory.base == X86_REG_RIP) {
      draft_.address(pointer_, insn_.size + memory.disp);
      return {pointer_, 0};
    }
    const int64_t offset = sign_extend(memory.disp, word_ * 8);
    if (map_[memory.index] == kNoRegister) return {map_[memory.base], offset, true};
    draft_.add_scaled(pointer_, map_[memory.base], map_[memory.index],
                      std::countr_zero<unsigned>(memory.scale), offset);
    draft_.displace_last();
    return {pointer_, 0};
  }

  // Emits an effect whose `a` and `constant` are the memory operand.
  void access(Effect effect, const cs_x86_op& memory) {
    const Place place = place_of(memory.mem);
    effect.a = place.base;
    effect.constant = place.offset;
    effect.is_displaced = place.is_displaced;
    draft_.list.push_back(effect);
  }

  void load(Register to, const cs_x86_op& memory, bool is_signed = false) {
    access({is_signed ? Op::load_signed : Op::load, to, kNoRegister, kNoRegister, memory.size},
           memory);
  }

  // Returns the register that has the operand's value, or kNoRegister if it is not followed.
  Register read(const cs_x86_op& operand) {
    if (operand.type == X86_OP_REG) return map_[operand.reg];
    if (operand.type == X86_OP_IMM) {
      draft_.set(value_, immediate(operand));
    } else {
      load(value_, operand);
    }
    return value_;
  }

  // Finishes a write to a register, whose whole-word result is already there.
  bool narrow(const cs_x86_op& operand) {
    const Register reg = register_in(operand);
    if (operand.size < 4) {
      draft_.overwrite(reg);
    } else if (operand.size < word_) {
      draft_.extend(reg, reg, 4, false);
    }
    return true;
  }

  bool write(const cs_x86_op& operand, Register value) {
    if (operand.type == X86_OP_MEM) {
      access({Op::store, kNoRegister, kNoRegister, value, operand.size}, operand);
      return true;
    }
    value == kNoRegister ? draft_.lose(register_in(operand))
                         : draft_.add(register_in(operand), value);
    return narrow(operand);
  }

  void push(Register value, uint16_t size) {
    draft_.store(value, kSp, -size, size);
    draft_.add(kSp, kSp, -size);
  }

  void pop(Register to, uint16_t size) {
    draft_.load(value_, kSp, 0, size);
    draft_.add(kSp, kSp, size);
    if (to != value_) draft_.add(to, value_);
  }

  bool lift_flow() {
    switch (insn_.id) {
      case X86_INS_RET:
        draft_.pops = x86_.op_count > 0 ? first_.imm : 0;
        draft_.load(value_, kSp, 0, word_);
        draft_.add(kSp, kSp, word_ + draft_.pops);
        draft_.branch_to(Flow::ret, value_);
        return true;
      case X86_INS_LJMP:
      case X86_INS_LCALL:
      case X86_INS_RETF:
      case X86_INS_RETFQ:
      case X86_INS_IRET:
      case X86_INS_IRETD:
      case X86_INS_IRETQ:
      case X86_INS_SYSRET:
      case X86_INS_SYSEXIT: draft_.is_exotic = true; [[fallthrough]];
      case X86_INS_INT3:
      case X86_INS_HLT:
      case X86_INS_UD0:
#if CS_API_MAJOR >= 5
      case X86_INS_UD1:
#else
      case X86_INS_UD2B:
#endif
      case X86_INS_UD2: draft_.flow = Flow::trap; return true;
      case X86_INS_SYSCALL:
        draft_.overwrite(map_[X86_REG_RCX]);
        draft_.overwrite(map_[X86_REG_R11]);
        [[fallthrough]];
      case X86_INS_INT:
      case X86_INS_SYSENTER: draft_.overwrite(map_[X86_REG_EAX]); return true;
      case X86_INS_LOOP:
      case X86_INS_LOOPE:
      case X86_INS_LOOPNE: draft_.overwrite(map_[X86_REG_ECX]); break;
      case X86_INS_XBEGIN: draft_.overwrite(map_[X86_REG_EAX]); break;
      case X86_INS_CALL: break;
      default:
        if (!in_group(insn_, CS_GRP_JUMP) || x86_.op_count != 1) return false;
    }
    const Flow flow = insn_.id == X86_INS_CALL ? Flow::call : Flow::jump;
    if (first_.type == X86_OP_IMM) {
      draft_.branch(flow, first_.imm,
                    flow == Flow::call ? Condition::always : condition_of_jump(insn_.id));
    } else {
      draft_.branch_to(flow, read(first_));
    }
    return true;
  }

  bool lift_stack() {
    constexpr std::array kPushAll{X86_REG_EAX, X86_REG_ECX, X86_REG_EDX, X86_REG_EBX,
                                  X86_REG_ESP, X86_REG_EBP, X86_REG_ESI, X86_REG_EDI};
    const bool wide = (x86_.rex & 8) != 0;
    const uint16_t size = x86_.prefix[2] == X86_PREFIX_OPSIZE && !wide ? 2 : word_;
    switch (insn_.id) {
      case X86_INS_PUSH: push(read(first_), size); return true;
      case X86_INS_POP: pop(value_, size); return write(first_, value_);
      case X86_INS_PUSHF:
      case X86_INS_PUSHFD:
      case X86_INS_PUSHFQ: push(kNoRegister, size); return true;
      case X86_INS_POPF:
      case X86_INS_POPFD:
      case X86_INS_POPFQ: pop(value_, size); return draft_.sets_flags = true;
      case X86_INS_PUSHAL:
        draft_.add(pointer_, kSp);
        for (const x86_reg reg : kPushAll) push(reg == X86_REG_ESP ? pointer_ : map_[reg], size);
        return true;
      case X86_INS_POPAL:
        for (const x86_reg reg : kPushAll | std::views::reverse)
          pop(reg == X86_REG_ESP ? value_ : map_[reg], size);
        return true;
      case X86_INS_ENTER:
        push(kFp, size);
        draft_.add(kFp, kSp);
        draft_.add(
            kSp, kSp,
            -static_cast<int64_t>(low_bits(first_.imm, 16) + low_bits(second_.imm, 5) * size));
        return true;
      case X86_INS_LEAVE:
        draft_.add(kSp, kFp);
        pop(kFp, size);
        return true;
      default: return false;
    }
  }

  bool lift_move() {
    const Register to = register_in(first_);
    switch (insn_.id) {
      case X86_INS_NOP: return draft_.is_nop = true;
      case X86_INS_ENDBR32:
      case X86_INS_ENDBR64: return true;
      case X86_INS_MOV:
      case X86_INS_MOVABS:
        if (first_.type == X86_OP_MEM && second_.type == X86_OP_IMM)
          return write(first_, kNoRegister);
        if (second_.type == X86_OP_IMM) {
          draft_.set(to, immediate(second_));
          draft_.displace_last();
          return narrow(first_);
        }
        if (second_.type == X86_OP_REG && second_.size < 4 && to != kNoRegister)
          return narrow(first_);
        draft_.is_nop = is_word(first_) && to == register_in(second_);
        if (to == kNoRegister || second_.type != X86_OP_MEM) return write(first_, read(second_));
        return load_into_first(false);
      case X86_INS_MOVD:
      case X86_INS_MOVQ:
      case X86_INS_VMOVD:
      case X86_INS_VMOVQ:
      case X86_INS_PEXTRD:
      case X86_INS_PEXTRQ:
      case X86_INS_VPEXTRD:
      case X86_INS_VPEXTRQ: return is_word(first_) && write(first_, kNoRegister);
      case X86_INS_MOVZX:
      case X86_INS_MOVSX:
      case X86_INS_MOVSXD:
        if (second_.type == X86_OP_MEM) return load_into_first(insn_.id != X86_INS_MOVZX);
        if (is_high_byte(second_)) return false;
        draft_.extend(to, register_in(second_), second_.size, insn_.id != X86_INS_MOVZX);
        return narrow(first_);
      case X86_INS_CDQE: draft_.extend(map_[X86_REG_RAX], map_[X86_REG_RAX], 4, true); return true;
      case X86_INS_LEA:
        access({Op::add, to}, second_);
        draft_.is_nop =
            word_ == 4 && draft_.list.back().a == to && draft_.list.back().constant == 0;
        return narrow(first_);
      case X86_INS_XCHG: return lift_exchange();
      default:
        if (!in_group(insn_, X86_GRP_CMOV) || !is_word(first_)) return false;
        draft_.emit({Op::select, to, to, read(second_)});
        return true;
    }
  }

  static bool is_high_byte(const cs_x86_op& operand) {
    return operand.type == X86_OP_REG && (operand.reg == X86_REG_AH || operand.reg == X86_REG_BH ||
                                          operand.reg == X86_REG_CH || operand.reg == X86_REG_DH);
  }

  bool load_into_first(bool is_signed) {
    load(register_in(first_), second_, is_signed);
    return (!is_signed && first_.size >= 4) || narrow(first_);
  }

  bool lift_exchange() {
    if (first_.type == X86_OP_REG && second_.type == X86_OP_REG && first_.reg == second_.reg) {
      return first_.size != 4 || narrow(first_);
    }
    const bool memory_is_second = second_.type == X86_OP_MEM;
    const cs_x86_op& other = memory_is_second ? second_ : first_;
    const cs_x86_op& reg = memory_is_second ? first_ : second_;
    draft_.add(value_, read(other));
    return write(other, register_in(reg)) && write(reg, value_);
  }

  bool lift_arithmetic() {
    const Register to = register_in(first_);
    const bool by_constant = x86_.op_count == 2 && second_.type == X86_OP_IMM;
    const bool with_itself = x86_.op_count == 2 && second_.type == X86_OP_REG &&
                             to != kNoRegister && first_.reg == second_.reg;
    switch (insn_.id) {
      case X86_INS_TEST: break;
      case X86_INS_CMP:
        if (is_high_byte(first_) || is_high_byte(second_) || second_.type == X86_OP_MEM) break;
        if (first_.type == X86_OP_MEM && by_constant) {
          const uint16_t bound =
              std::min<uint64_t>(low_bits(second_.imm, first_.size * 8), UINT16_MAX);
          access({Op::compare_memory, kNoRegister, kNoRegister, kNoRegister, bound}, first_);
        } else if (to != kNoRegister) {
          draft_.compare(
              to, register_in(second_),
              by_constant ? static_cast<int64_t>(low_bits(second_.imm, first_.size * 8)) : 0);
        }
        break;
      case X86_INS_INC: add_constant(1); break;
      case X86_INS_DEC: add_constant(-1); break;
      case X86_INS_ADD:
      case X86_INS_SUB: {
        const bool adds = insn_.id == X86_INS_ADD;
        if (by_constant) {
          add_constant(adds ? immediate(second_) : -immediate(second_));
        } else if (to == kNoRegister) {
          return false;
        } else {
          if (with_itself) {
            draft_.add_scaled(to, kNoRegister, adds ? to : kNoRegister, 1);
          } else {
            adds ? draft_.add_scaled(to, to, read(second_), 0)
                 : draft_.subtract(to, to, read(second_));
          }
          narrow(first_);
        }
        break;
      }
      case X86_INS_AND:
        if (with_itself && is_word(first_)) break;
        if (!by_constant || to == kNoRegister) return false;
        draft_.mask(to, to, immediate(second_));
        narrow(first_);
        break;
      case X86_INS_XOR:
        if (!with_itself) return false;
        draft_.set(to, 0);
        if (first_.size < 4) narrow(first_);
        break;
      case X86_INS_OR:
        // Stack probes and fences touch memory without changing it.
        if (with_itself && is_word(first_)) break;
        if (by_constant && second_.imm == 0 && to == kNoRegister) break;
        return false;
      case X86_INS_SHL:
      case X86_INS_SAL:
        if (by_constant && second_.imm == 0 && to == kNoRegister) break;
        if (!by_constant || to == kNoRegister || second_.imm >= 32) return false;
        draft_.add_scaled(to, kNoRegister, to, second_.imm);
        narrow(first_);
        break;
      default: return false;
    }
    return draft_.sets_flags = true;
  }

  void add_constant(int64_t constant) {
    if (first_.type == X86_OP_REG) {
      draft_.add(register_in(first_), register_in(first_), constant);
      narrow(first_);
    } else if (constant != 0) {
      draft_.add(value_, read(first_), constant);
      write(first_, value_);
    }
  }

  uint16_t word_;
  const RegisterMap& map_;
  const cs_insn& insn_;
  const cs_x86& x86_;
  const cs_x86_op& first_;
  const cs_x86_op& second_;
  Draft& draft_;
  Register value_;
  Register pointer_;
};

}  // namespace

bool lift_x86_operands(const Arch& arch, const RegisterMap& map, const cs_insn& insn,
                       Draft& draft) {
  return Lifting(arch, map, insn, draft).lift();
}

}  // namespace unspool
