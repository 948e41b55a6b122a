// 32-bit ARM, in both ARM and Thumb state.
//
// The PC is an ordinary operand: reading it gives the instruction's address plus 8, or plus 4 in
// Thumb, and writing it is a jump. Any instruction can be conditional, in Thumb through an IT
// block. Each is lifted here as if it stood outside one, and the Cursor supplies the condition;
// neither library may see an IT instruction, because both would remember it.
#include "emulator/decode/capstone.h"
#include "emulator/decode/llvm_mc.h"

namespace unspool {
namespace {

using Op = Effect::Op;

std::optional<Transfer> transfer_of(unsigned id) {
  switch (id) {
    case ARM_INS_LDR:
    case ARM_INS_LDRD:
    case ARM_INS_VLDR: return Transfer{true};
    case ARM_INS_LDRB: return Transfer{true, 1};
    case ARM_INS_LDRH: return Transfer{true, 2};
    case ARM_INS_LDRSB: return Transfer{true, 1, true};
    case ARM_INS_LDRSH: return Transfer{true, 2, true};
    case ARM_INS_STR:
    case ARM_INS_STRD:
    case ARM_INS_VSTR: return Transfer{false};
    case ARM_INS_STRB: return Transfer{false, 1};
    case ARM_INS_STRH: return Transfer{false, 2};
    default: return std::nullopt;
  }
}

struct BlockTransfer {
  bool loads;
  bool descends;
  bool skips_a_word;  // upwards, the first register is a word above the base; downwards, the last
                      // is at it
  bool on_stack = false;
};

std::optional<BlockTransfer> block_transfer_of(unsigned id) {
  switch (id) {
    case ARM_INS_POP:
    case ARM_INS_VPOP: return BlockTransfer{true, false, false, true};
    case ARM_INS_PUSH:
    case ARM_INS_VPUSH: return BlockTransfer{false, true, false, true};
    case ARM_INS_LDM:
    case ARM_INS_VLDMIA: return BlockTransfer{true, false, false};
    case ARM_INS_LDMIB: return BlockTransfer{true, false, true};
    case ARM_INS_LDMDB:
    case ARM_INS_VLDMDB: return BlockTransfer{true, true, false};
    case ARM_INS_LDMDA: return BlockTransfer{true, true, true};
    case ARM_INS_STM:
    case ARM_INS_VSTMIA: return BlockTransfer{false, false, false};
    case ARM_INS_STMIB: return BlockTransfer{false, false, true};
    case ARM_INS_STMDB:
    case ARM_INS_VSTMDB: return BlockTransfer{false, true, false};
    case ARM_INS_STMDA: return BlockTransfer{false, true, true};
    default: return std::nullopt;
  }
}

// One instruction. Each lift_ method returns false to leave the instruction to LLVM.
class Lifting {
 public:
  Lifting(const Arch& arch, const RegisterMap& map, const cs_insn& insn, bool thumb, Draft& draft)
      : map_(map),
        insn_(insn),
        arm_(insn.detail->arm),
        operands_(arm_.operands, arm_.op_count),
        thumb_(thumb),
        draft_(draft),
        link_(arch.link_register.value_or(kNoRegister)),
        value_(temporary(arch, 0)),
        pointer_(temporary(arch, 1)) {}

  bool lift() {
    if (const auto transfer = transfer_of(insn_.id)) return lift_transfer(*transfer);
    if (const auto block = block_transfer_of(insn_.id)) return lift_block_transfer(*block);
    return lift_flow() ||
           (operands_.size() >= 2 && operands_[0].type == ARM_OP_REG && lift_arithmetic());
  }

 private:
  // Thumb rounds the PC down where it is the base of a literal.
  Register read(int number, bool rounded = false) {
    if (number != ARM_REG_PC) return map_[number];
    draft_.address(pointer_, thumb_ ? 4 : 8, rounded ? 2 : 0);
    return pointer_;
  }

  Register written(int number, Flow flow = Flow::jump) {
    if (number != ARM_REG_PC) return map_[number];
    draft_.branch_to(flow, value_);
    return value_;
  }

  static std::optional<uint16_t> left_shift_of(const cs_arm_op& operand) {
    if (operand.shift.type == ARM_SFT_INVALID) return 0;
    return operand.shift.type == ARM_SFT_LSL ? std::optional<uint16_t>(operand.shift.value)
                                             : std::nullopt;
  }

  bool lift_flow() {
    const bool direct = !operands_.empty() && operands_.back().type == ARM_OP_IMM;
    switch (insn_.id) {
      case ARM_INS_NOP: return draft_.is_nop = true;
      case ARM_INS_B: draft_.branch(Flow::jump, operands_[0].imm); return true;
      case ARM_INS_CBZ:
      case ARM_INS_CBNZ:
        draft_.branch(Flow::jump, operands_[1].imm, Condition::unknown);
        return true;
      case ARM_INS_BL:
      case ARM_INS_BLX:
        direct ? draft_.branch(Flow::call, operands_[0].imm)
               : draft_.branch_to(Flow::call, read(operands_[0].reg));
        draft_.switches_mode = direct && insn_.id == ARM_INS_BLX;
        draft_.link = link_;
        return true;
      case ARM_INS_BX:
        if (operands_[0].reg == ARM_REG_PC) {
          draft_.branch(Flow::jump, thumb_ ? 4 : 8);
          draft_.switches_mode = thumb_;
        } else {
          draft_.branch_to(operands_[0].reg == ARM_REG_LR ? Flow::ret : Flow::jump,
                           map_[operands_[0].reg]);
        }
        return true;
      case ARM_INS_TBB:
      case ARM_INS_TBH: {
        const uint16_t shift = insn_.id == ARM_INS_TBH ? 1 : 0;
        draft_.add_scaled(value_, read(operands_[0].mem.base), map_[operands_[0].mem.index], shift);
        draft_.load(value_, value_, 0, 1 << shift);
        draft_.add_scaled(written(ARM_REG_PC), read(ARM_REG_PC), value_, 1);
        return draft_.keeps_mode = true;
      }
      case ARM_INS_UDF:
      case ARM_INS_TRAP:
      case ARM_INS_BKPT: draft_.flow = Flow::trap; return true;
      case ARM_INS_SVC: draft_.overwrite(map_[ARM_REG_R0]); return true;
      default: return false;
    }
  }

  // to = from +/- operand, for an index or an amount to step by.
  void add_register(Register to, Register from, Register index, const cs_arm_op& operand) {
    if (const auto shift = left_shift_of(operand)) {
      draft_.emit({operand.subtracted ? Op::subtract : Op::add, to, from, index, *shift});
    } else {
      draft_.emit({Op::data, to});
    }
  }

  bool lift_transfer(Transfer transfer) {
    const auto memory = std::ranges::find(operands_, ARM_OP_MEM, &cs_arm_op::type);
    if (memory == operands_.end()) return false;
    const Register base = read(memory->mem.base, /*rounded=*/true);
    if (memory->mem.index != ARM_REG_INVALID) {
      add_register(pointer_, base, map_[memory->mem.index], *memory);
    } else {
      draft_.add(pointer_, base,
                 memory->subtracted ? -std::abs(memory->mem.disp) : memory->mem.disp);
    }
    const bool after = memory + 1 != operands_.end();
    // An index that is also loaded counts with its old value.
    if (after && memory[1].type == ARM_OP_REG)
      add_register(base, pointer_, map_[memory[1].reg], memory[1]);
    move_registers({operands_.begin(), memory}, transfer, base == kSp && after);
    if (after && memory[1].type == ARM_OP_IMM) {
      draft_.add(base, pointer_, memory[1].subtracted ? -std::abs(memory[1].imm) : memory[1].imm);
    } else if (!after && arm_.writeback) {
      draft_.add(base, pointer_);
    }
    return true;
  }

  // Between the registers and the memory from `pointer_` up.
  void move_registers(std::span<const cs_arm_op> registers, Transfer transfer, bool is_pop) {
    int64_t offset = 0;
    for (const cs_arm_op& operand : registers) {
      const uint16_t size = transfer.size != 0 ? transfer.size : map_.size_of(operand.reg);
      if (transfer.loads) {
        draft_.load(written(operand.reg, is_pop ? Flow::ret : Flow::jump), pointer_, offset, size,
                    transfer.is_signed);
      } else {
        draft_.store(map_[operand.reg], pointer_, offset, size);
      }
      offset += size;
    }
  }

  bool lift_block_transfer(BlockTransfer block) {
    const Register base = block.on_stack ? kSp : read(operands_[0].reg);
    const auto registers = operands_.subspan(block.on_stack ? 0 : 1);
    if (registers.empty()) return false;
    const int64_t size = static_cast<int64_t>(registers.size()) * map_.size_of(registers[0].reg);
    const int64_t lowest = (block.descends ? -size : 0) + (block.skips_a_word ? 4 : 0);
    draft_.add(pointer_, base, lowest);
    move_registers(registers, {block.loads}, true);
    if (block.on_stack || arm_.writeback)
      draft_.add(base, pointer_, (block.descends ? -size : size) - lowest);
    return true;
  }

  bool lift_arithmetic() {
    // The two-operand forms use their destination as the first source.
    const int to = operands_[0].reg;
    const cs_arm_op& left = operands_[operands_.size() - 2];
    const cs_arm_op& right = operands_.back();
    const bool by_constant = right.type == ARM_OP_IMM;
    const std::optional<uint16_t> shift = left_shift_of(right);
    if (insn_.id == ARM_INS_VMOV) return lift_vector_move();
    if (!shift || operands_.size() > 3 || left.type != ARM_OP_REG ||
        (!by_constant && right.type != ARM_OP_REG))
      return false;
    draft_.sets_flags = arm_.update_flags;
    draft_.keeps_mode = thumb_;
    switch (insn_.id) {
      case ARM_INS_CMP:
        if (*shift == 0)
          draft_.compare(map_[to], by_constant ? kNoRegister : map_[right.reg],
                         by_constant ? static_cast<uint32_t>(right.imm) : 0);
        return draft_.sets_flags = true;
      case ARM_INS_ADR: draft_.address(written(to), (thumb_ ? 4 : 8) + right.imm, 2); return true;
      case ARM_INS_MOV:
      case ARM_INS_MOVW:
        if (operands_.size() != 2) return false;
        draft_.is_nop = !by_constant && right.reg == to && *shift == 0 && to != ARM_REG_PC &&
                        !arm_.update_flags;
        by_constant
            ? draft_.set(written(to), right.imm)
            : draft_.add_scaled(written(to, right.reg == ARM_REG_LR ? Flow::ret : Flow::jump),
                                kNoRegister, read(right.reg), *shift);
        return true;
      case ARM_INS_MOVT:
        draft_.emit({Op::insert, map_[to], map_[to], kNoRegister, 16, right.imm});
        return true;
      case ARM_INS_MVN:
        if (by_constant && operands_.size() == 2) draft_.set(written(to), ~right.imm);
        return !draft_.list.empty();
      case ARM_INS_ADD:
      case ARM_INS_ADDW:
      case ARM_INS_SUB:
      case ARM_INS_SUBW: {
        const bool adds = insn_.id == ARM_INS_ADD || insn_.id == ARM_INS_ADDW;
        const Register from = read(left.reg, by_constant);
        by_constant ? draft_.add(written(to), from, adds ? right.imm : -int64_t{right.imm})
                    : draft_.emit({adds ? Op::add : Op::subtract, written(to), from,
                                   read(right.reg), *shift});
        return true;
      }
      case ARM_INS_AND:
      case ARM_INS_BIC:
        if (by_constant)
          draft_.mask(written(to), read(left.reg),
                      insn_.id == ARM_INS_AND ? right.imm : ~right.imm);
        return by_constant;
      case ARM_INS_ORR:
        if (by_constant && right.imm == 1)
          draft_.emit({Op::mark_thumb, written(to), read(left.reg)});
        return !draft_.list.empty();
      case ARM_INS_LSL:
        if (by_constant) draft_.add_scaled(written(to), kNoRegister, read(left.reg), right.imm);
        return by_constant;
      case ARM_INS_UXTB: draft_.extend(map_[to], map_[right.reg], 1, false); return true;
      case ARM_INS_UXTH: draft_.extend(map_[to], map_[right.reg], 2, false); return true;
      default: return false;
    }
  }

  // A register can wait in a vector register, which is mostly not followed.
  bool lift_vector_move() {
    const cs_arm_op& to = operands_[0];
    const cs_arm_op& from = operands_.back();
    const bool between_doubles = operands_.size() == 2 && from.type == ARM_OP_REG &&
                                 map_.size_of(to.reg) == 8 && map_.size_of(from.reg) == 8;
    if (between_doubles) {
      map_[from.reg] == kNoRegister ? draft_.lose(map_[to.reg])
                                    : draft_.add(map_[to.reg], map_[from.reg]);
      return true;
    }
    const auto is_general = [](const cs_arm_op& operand) {
      return operand.type == ARM_OP_REG &&
             (operand.reg == ARM_REG_LR ||
              (operand.reg >= ARM_REG_R0 && operand.reg <= ARM_REG_R12));
    };
    for (const cs_arm_op& operand : operands_ | std::views::take_while(is_general))
      draft_.lose(map_[operand.reg]);
    return is_general(to);
  }

  const RegisterMap& map_;
  const cs_insn& insn_;
  const cs_arm& arm_;
  std::span<const cs_arm_op> operands_;
  bool thumb_;
  Draft& draft_;
  Register link_;
  Register value_;
  Register pointer_;
};

class ArmLifter final : public Lifter {
 public:
  explicit ArmLifter(const Arch& arch)
      : arch_(arch),
        capstone_{{CS_ARCH_ARM, CS_MODE_ARM}, {CS_ARCH_ARM, CS_MODE_THUMB}},
        llvm_{{arch, false}, {arch, true}} {
    constexpr unsigned kDwarfD0 = 256;
    for (unsigned i = 0; i < 32; ++i) {
      map_.add(ARM_REG_D0 + i, arch.from_dwarf(kDwarfD0 + i), 8);
      map_.add(ARM_REG_S0 + i, arch.from_dwarf(kDwarfD0 + i / 2), 4);
      if (i <= 12) map_.add(ARM_REG_R0 + i, arch.from_dwarf(i), 4);
    }
    map_.add(ARM_REG_SP, kSp, 4);
    map_.add(ARM_REG_LR, arch.link_register, 4);
    map_.add(ARM_REG_PC, std::nullopt, 4);
  }

  Encoding measure(const uint8_t* code, bool thumb) const override {
    return {static_cast<uint8_t>(thumb && code[1] < 0xe8 ? 2 : 4)};
  }

  bool lift(Bytes code, bool thumb, Draft& draft) override {
    const uint8_t size = measure(code.data(), thumb).size;
    code = code.first(size);
    draft.size = size;
    if (thumb && code[1] == 0xbf && (code[0] & 0xf) != 0) {
      draft.it_block = code[0];
      return true;
    }
    const cs_insn* insn = capstone_[thumb].decode(code);
    if (insn == nullptr || !Lifting(arch_, map_, *insn, thumb, draft).lift()) {
      draft = {};
      draft.size = size;
      if (!lift_unmodelled(code, thumb, insn, draft)) return false;
    }
    // A Thumb branch has a condition of its own; in ARM state, everything has.
    const arm_cc code_of_condition = insn == nullptr ? ARM_CC_AL : insn->detail->arm.cc;
    if (thumb && code_of_condition > ARM_CC_INVALID && code_of_condition < ARM_CC_AL) {
      draft.condition = static_cast<Condition>(code_of_condition - ARM_CC_EQ);
    } else if (!thumb) {
      draft.condition = std::min(static_cast<Condition>(code[3] >> 4), Condition::always);
    }
    draft.is_exotic |= code[0] == 0 && code[1] == 0 && (thumb || code[3] == 0);
    return true;
  }

 private:
  bool lift_unmodelled(Bytes code, bool thumb, const cs_insn* insn, Draft& draft) const {
    const auto decoded = llvm_[thumb].decode(code);
    const auto operands = insn == nullptr
                              ? std::span<const cs_arm_op>()
                              : std::span(insn->detail->arm.operands, insn->detail->arm.op_count);
    const bool writes_pc =
        !operands.empty() && operands[0].type == ARM_OP_REG && operands[0].reg == ARM_REG_PC;
    if (writes_pc || (decoded && decoded->changes_flow()) || (!decoded && insn == nullptr))
      return false;
    if (!decoded) {
      // An instruction for a coprocessor that ARMv8 dropped. It writes at most what it names.
      for (const cs_arm_op& operand : operands) {
        if (operand.type == ARM_OP_REG) draft.lose(map_[operand.reg]);
        if (operand.type == ARM_OP_MEM && insn->detail->arm.writeback)
          draft.lose(map_[operand.mem.base]);
      }
      return draft.sets_flags = draft.is_exotic = true;
    }
    llvm_[thumb].clobber(*decoded, draft);
    draft.sets_flags |= insn != nullptr && insn->detail->arm.update_flags;
    const auto memory = std::ranges::find(operands, ARM_OP_MEM, &cs_arm_op::type);
    if (memory != operands.end() && map_[memory->mem.base] != kNoRegister) {
      lift_vector_transfer(*decoded, {operands.begin(), memory}, *memory, draft);
    }
    return true;
  }

  // vld1, vst1 and the exclusive accesses: what they move is not followed.
  void lift_vector_transfer(const LlvmMc::Decoded& decoded, std::span<const cs_arm_op> registers,
                            const cs_arm_op& memory, Draft& draft) const {
    const Register base = map_[memory.mem.base];
    const bool whole_doubles = !registers.empty() && registers[0].type == ARM_OP_REG &&
                               map_.size_of(registers[0].reg) == 8 &&
                               registers[0].vector_index < 0 && !decoded.name.contains("LN") &&
                               !decoded.name.contains("DUP");
    const uint16_t size = whole_doubles ? registers.size() * 8 : 1;
    if (decoded.description->mayStore() && decoded.name.contains("ST"))
      draft.maybe_store(base, memory.mem.disp, size);
    if (whole_doubles && decoded.description->mayLoad()) draft.load(kNoRegister, base, 0, size);
    if (whole_doubles && decoded.name.contains("wb_fixed")) {
      draft.add(base, base, size);
      draft.overwrites.erase(base);
    }
  }

  const Arch& arch_;
  Capstone capstone_[2];  // NOLINT(*-c-arrays,*-member-init): by mode; neither can be moved
  LlvmMc llvm_[2];        // NOLINT(*-c-arrays,*-member-init)
  RegisterMap map_{ARM_REG_ENDING};
};

}  // namespace

std::unique_ptr<Lifter> make_arm_lifter(const Arch& arch) {
  return std::make_unique<ArmLifter>(arch);
}

}  // namespace unspool
