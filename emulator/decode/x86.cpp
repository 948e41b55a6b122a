// x86-64 and i386.
//
// Capstone gives the operands of the instructions that move values or the stack. Its flags for what
// is read and written are often wrong, so for every other instruction those come from LLVM. A write
// to 32 bits of a register clears the rest; a narrower one leaves a mixture, which counts as data.
#include "emulator/decode/capstone.h"
#include "emulator/decode/machine_code.h"
#include "emulator/decode/x86_length.h"

namespace unspool {
namespace {

using Op = Effect::Op;

struct Family {
  std::string_view name64, name32;
  std::array<x86_reg, 5> parts;  // of 8, 4, 2, 1 and 1 bytes
};

#define UNSPOOL_OLD(l, U)                                                              \
  {                                                                                    \
    "r" #l "x", "e" #l "x", {                                                          \
      X86_REG_R##U##X, X86_REG_E##U##X, X86_REG_##U##X, X86_REG_##U##L, X86_REG_##U##H \
    }                                                                                  \
  }
#define UNSPOOL_POINTER(l, U)                                                                   \
  {                                                                                             \
    "r" #l, "e" #l, { X86_REG_R##U, X86_REG_E##U, X86_REG_##U, X86_REG_##U##L, X86_REG_##U##L } \
  }
#define UNSPOOL_NEW(n)                                                                 \
  {                                                                                    \
    "r" #n, "", {                                                                      \
      X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B, X86_REG_R##n##B \
    }                                                                                  \
  }
constexpr std::array<Family, 16> kFamilies{{
    UNSPOOL_OLD(a, A),
    UNSPOOL_OLD(b, B),
    UNSPOOL_OLD(c, C),
    UNSPOOL_OLD(d, D),
    UNSPOOL_POINTER(si, SI),
    UNSPOOL_POINTER(di, DI),
    UNSPOOL_POINTER(bp, BP),
    UNSPOOL_POINTER(sp, SP),
    UNSPOOL_NEW(8),
    UNSPOOL_NEW(9),
    UNSPOOL_NEW(10),
    UNSPOOL_NEW(11),
    UNSPOOL_NEW(12),
    UNSPOOL_NEW(13),
    UNSPOOL_NEW(14),
    UNSPOOL_NEW(15),
}};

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

bool in_group(const cs_insn& insn, uint8_t group) {
  return std::ranges::count(std::span(insn.detail->groups, insn.detail->groups_count), group) > 0;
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
      case X86_INS_UD2:
      case X86_INS_UD2B: draft_.flow = Flow::trap; return true;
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

class X86Lifter final : public Lifter {
 public:
  explicit X86Lifter(const Arch& arch)
      : arch_(arch),
        capstone_(CS_ARCH_X86, arch.word_size == 8 ? CS_MODE_64 : CS_MODE_32),
        llvm_(arch, false) {
    for (const Family& family : kFamilies) {
      const auto reg = arch.find_register(arch.word_size == 8 ? family.name64 : family.name32);
      for (size_t i = 0; i < family.parts.size(); ++i)
        map_.add(family.parts[i], reg, std::max(8 >> i, 1));
    }
  }

  Encoding measure(const uint8_t* code, bool /*thumb*/) const override {
    return measure_x86(code, arch_.word_size == 8);
  }

  bool lift(Bytes code, bool /*thumb*/, Draft& draft) override {
    const cs_insn* insn = capstone_.decode(code);
    if (insn != nullptr && Lifting(arch_, map_, *insn, draft).lift()) {
      draft.size = insn->size;
      return true;
    }
    draft = {};
    return lift_with_llvm(code, insn, draft);
  }

 private:
  bool lift_with_llvm(Bytes code, const cs_insn* insn, Draft& draft) const {
    std::optional<MachineCode::Decoded> decoded;
    do {
      decoded = llvm_.decode(code.subspan(draft.size));
      if (!decoded) return false;
      draft.size += decoded->size;
    } while (decoded->name.ends_with("_PREFIX"));
    if (decoded->changes_flow()) return false;

    if (decoded->description->mayStore()) lift_store(*decoded, insn, draft);
    llvm_.clobber(*decoded, draft);

    // LLVM does not count the prefix's use of the counter.
    if (insn != nullptr && insn->detail->x86.prefix[0] >= X86_PREFIX_REPNE &&
        insn->detail->x86.opcode[0] != 0x0f) {
      draft.overwrite(map_[X86_REG_ECX]);
    }
    draft.is_exotic = (code[0] == 0 && code[1] == 0) || decoded->name.starts_with("IN8") ||
                      decoded->name.starts_with("IN32") || decoded->name.starts_with("OUT") ||
                      decoded->name.starts_with("INS") ||
                      (insn != nullptr && in_group(*insn, CS_GRP_PRIVILEGE));
    return true;
  }

  // A memory operand is five: base, scale, index, displacement and segment.
  void lift_store(const MachineCode::Decoded& decoded, const cs_insn* insn, Draft& draft) const {
    const auto operands = decoded.description->operands();
    const size_t first =
        std::ranges::find(operands, llvm::MCOI::OPERAND_MEMORY, &llvm::MCOperandInfo::OperandType) -
        operands.begin();
    if (first + 5 > decoded.inst.getNumOperands()) return;
    const llvm::MCOperand* memory = &decoded.inst.getOperand(first);
    const Register base = llvm_.register_in(memory[0]);
    if (base == kNoRegister || !memory[2].isReg() || !memory[3].isImm() || !memory[4].isReg())
      return;
    if (memory[2].getReg() != 0 || memory[4].getReg() != 0 ||
        decoded.name.starts_with("PREFETCH") || decoded.name.starts_with("CLFLUSH") ||
        decoded.name.contains("LDMXCSR")) {
      return;
    }
    uint16_t size = 0;
    for (int i = 0; insn != nullptr && i < insn->detail->x86.op_count; ++i) {
      const cs_x86_op& operand = insn->detail->x86.operands[i];
      if (operand.type == X86_OP_MEM) size = operand.size;
    }
    const bool masked = decoded.name.ends_with('k') || decoded.name.contains("MASKMOV") ||
                        decoded.name.contains("CMPXCHG");
    const Op op = size != 0 && !masked ? Op::store : Op::maybe_store;
    if (size == 0)
      size = decoded.name.contains("Z128") ? 16 : (decoded.name.contains("Z256") ? 32 : 64);
    if (decoded.name.starts_with("KMOV")) size = std::min<uint16_t>(size, 8);
    draft.emit({op, kNoRegister, base, kNoRegister, size, memory[3].getImm()});
    draft.displace_last();
  }

  const Arch& arch_;
  Capstone capstone_;
  MachineCode llvm_;
  RegisterMap map_{X86_REG_ENDING};
};

}  // namespace

std::unique_ptr<Lifter> make_x86_lifter(const Arch& arch) {
  return std::make_unique<X86Lifter>(arch);
}

}  // namespace unspool
