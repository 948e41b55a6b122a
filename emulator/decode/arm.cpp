// 32-bit ARM, in both ARM and Thumb state.
//
// The PC is an ordinary operand: reading it gives the instruction's address plus 8, or plus 4 in
// Thumb, and writing it is a jump. Any instruction can be conditional, in Thumb through an IT
// block. Each is lifted here as if it stood outside one, and the Cursor supplies the condition;
// neither library may see an IT instruction, because both would remember it.
//
// LLVM packs ARM's addressing modes into operands whose layout it keeps to itself, so the operands
// of what is modelled come from Capstone. The rest is in arm_unmodelled.cpp.
#include "emulator/decode/arm_unmodelled.h"
#include "emulator/decode/capstone.h"

namespace unspool {
namespace {

using Op = Effect::Op;

// What a load or a store of registers moves.
struct Transfer {
  bool loads;
  uint16_t size = 0;  // of each register's part, unless it is the whole register
  bool is_signed = false;
};

std::optional<Transfer> transfer_of(unsigned id) {
  switch (id) {
    case ARM_INS_LDRT:
    case ARM_INS_LDR:
    case ARM_INS_LDRD:
    case ARM_INS_VLDR: return Transfer{true};
    case ARM_INS_LDRBT:
    case ARM_INS_LDRB: return Transfer{true, 1};
    case ARM_INS_LDRHT:
    case ARM_INS_LDRH: return Transfer{true, 2};
    case ARM_INS_LDRSBT:
    case ARM_INS_LDRSB: return Transfer{true, 1, true};
    case ARM_INS_LDRSHT:
    case ARM_INS_LDRSH: return Transfer{true, 2, true};
    case ARM_INS_STRT:
    case ARM_INS_STR:
    case ARM_INS_STRD:
    case ARM_INS_VSTR: return Transfer{false};
    case ARM_INS_STRBT:
    case ARM_INS_STRB: return Transfer{false, 1};
    case ARM_INS_STRHT:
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
      case ARM_INS_BKPT: draft_.flow = Flow::trap; return true;
      case ARM_INS_SVC: draft_.overwrite(map_[ARM_REG_R0]); return true;
      default: return false;
    }
  }

  // Capstone forgets the sign of some offsets. In ARM state it is always bit 23, set for plus.
  bool subtracts(const cs_arm_op& offset) const {
    return thumb_ ? offset.subtracted : (insn_.bytes[2] & 0x80) == 0;
  }

  // to = from +/- operand, for an index or an amount to step by.
  void add_register(Register to, Register from, Register index, const cs_arm_op& operand) {
    if (const auto shift = left_shift_of(operand)) {
      draft_.emit({subtracts(operand) ? Op::subtract : Op::add, to, from, index, *shift});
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
                 subtracts(*memory) ? -std::abs(memory->mem.disp) : memory->mem.disp);
    }
    const bool after = memory + 1 != operands_.end();
    const bool writes_back = after || arm_.writeback;
    const std::span registers(operands_.begin(), memory);
    // What these do is up to the processor.
    const bool steps_by_pc = after && memory[1].type == ARM_OP_REG && memory[1].reg == ARM_REG_PC;
    const bool moves_base = std::ranges::count(registers, memory->mem.base, &cs_arm_op::reg) > 0;
    if (memory->mem.index == ARM_REG_PC || steps_by_pc ||
        (writes_back && (moves_base || memory->mem.base == ARM_REG_PC))) {
      draft_.flow = Flow::undecodable;
      return true;
    }
    // An index that is also loaded counts with its old value.
    if (after && memory[1].type == ARM_OP_REG)
      add_register(base, pointer_, map_[memory[1].reg], memory[1]);
    move_registers(registers, transfer, base == kSp && after);
    if (after && memory[1].type == ARM_OP_IMM) {
      draft_.add(base, pointer_, subtracts(memory[1]) ? -std::abs(memory[1].imm) : memory[1].imm);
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
    draft_.is_exotic = arm_.usermode;
    if (block.on_stack || arm_.writeback)
      draft_.add(base, pointer_, (block.descends ? -size : size) - lowest);
    return true;
  }

  bool lift_arithmetic() {
    if (operands_.size() == 4 && !thumb_) return lift_rotated_sum();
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
    // Valgrind's requests, for one, are marked by an instruction that changes nothing.
    const bool is_copy =
        by_constant ? right.imm == 0 && (insn_.id == ARM_INS_ORR || insn_.id == ARM_INS_EOR)
                    : right.reg == left.reg && *shift == 0 &&
                          (insn_.id == ARM_INS_ORR || insn_.id == ARM_INS_AND);
    if (is_copy) {
      draft_.add(written(to), read(left.reg));
      return true;
    }
    switch (insn_.id) {
      case ARM_INS_CMP:
        if (*shift == 0 && to != ARM_REG_PC && (by_constant || right.reg != ARM_REG_PC))
          draft_.compare(map_[to], by_constant ? kNoRegister : map_[right.reg], 4,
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

  // Capstone gives a constant's rotation apart if a smaller one would have done, as in a PLT.
  bool lift_rotated_sum() {
    if (insn_.id != ARM_INS_ADD || operands_[2].type != ARM_OP_IMM ||
        operands_[3].type != ARM_OP_IMM)
      return false;
    const uint32_t constant = std::rotr<uint32_t>(operands_[2].imm, operands_[3].imm);
    const Register from = read(operands_[1].reg);
    draft_.add(written(operands_[0].reg), from, static_cast<int32_t>(constant));
    draft_.sets_flags = arm_.update_flags;
    return true;
  }

  // Moves to general registers are left to arm_unmodelled.cpp.
  bool lift_vector_move() {
    const cs_arm_op& to = operands_[0];
    const cs_arm_op& from = operands_.back();
    if (operands_.size() != 2 || from.type != ARM_OP_REG || map_.size_of(to.reg) != 8 ||
        map_.size_of(from.reg) != 8)
      return false;
    if (map_[from.reg] == kNoRegister) {
      draft_.lose(map_[to.reg]);
    } else {
      draft_.add(map_[to.reg], map_[from.reg]);
    }
    return true;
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
  ArmLifter(const Arch& arch, Extensions extensions)
      : arch_(arch),
        capstone_{{CS_ARCH_ARM, CS_MODE_ARM}, {CS_ARCH_ARM, CS_MODE_THUMB}},
        llvm_{LlvmMc(arch), LlvmMc(arch, {}, /*thumb=*/true)} {
    if (std::ranges::count(extensions, kCortexM) > 0) cortex_m_.emplace(arch, extensions, true);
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
    if (cortex_m_ && !thumb) return false;
    const LlvmMc* llvm = cortex_m_ ? &*cortex_m_ : &llvm_[thumb];
    auto decoded = llvm->decode(code);
    if (!decoded && !cortex_m_) {
      llvm = &older_llvm(thumb);
      decoded = llvm->decode(code);
    }
    if (!decoded) return false;

    const cs_insn* insn =
        is_own_to_cortex_m(code, *decoded) ? nullptr : capstone_[thumb].decode(code);
    if (insn == nullptr || decoded->name == "VLDRH" || decoded->name == "VSTRH" ||
        !Lifting(arch_, map_, *insn, thumb, draft).lift()) {
      draft = {};
      draft.size = size;
      const uint32_t bits = ByteReader(code).sized(size);
      if (!lift_unmodelled_arm(
              {{thumb ? std::rotl(bits, 16) : bits}, arch_, *llvm, *decoded, thumb, draft}))
        return false;
      draft.sets_flags |= insn != nullptr && insn->detail->arm.update_flags;
    }
    // A Thumb branch has a condition of its own; in ARM state, everything has.
    const arm_cc code_of_condition = insn == nullptr ? ARM_CC_AL : insn->detail->arm.cc;
    if (thumb && draft.flow == Flow::jump && code_of_condition > ARM_CC_INVALID &&
        code_of_condition < ARM_CC_AL) {
      draft.condition = static_cast<Condition>(code_of_condition - ARM_CC_EQ);
    } else if (!thumb) {
      draft.condition = std::min(static_cast<Condition>(code[3] >> 4), Condition::always);
    }
    draft.is_exotic |= code[0] == 0 && code[1] == 0 && (thumb || code[3] == 0);
    return draft.flow != Flow::undecodable;
  }

 private:
  // Armv8 dropped `swp` and most coprocessors.
  const LlvmMc& older_llvm(bool thumb) {
    if (!older_llvm_[thumb])
      older_llvm_[thumb].emplace(arch_, std::array{std::string(kArmV7)}, thumb);
    return *older_llvm_[thumb];
  }

  // Cortex-M gives new meanings to encodings that Capstone knows by their old ones.
  bool is_own_to_cortex_m(Bytes code, const LlvmMc::Decoded& decoded) const {
    if (!cortex_m_) return false;
    const auto elsewhere = llvm_[1].decode(code);
    return !elsewhere || elsewhere->name != decoded.name;
  }

  const Arch& arch_;
  Capstone capstone_[2];  // NOLINT(*-c-arrays,*-member-init): by mode; neither can be moved
  LlvmMc llvm_[2];        // NOLINT(*-c-arrays,*-member-init)
  std::array<std::optional<LlvmMc>, 2> older_llvm_;
  std::optional<LlvmMc> cortex_m_;
  RegisterMap map_{ARM_REG_ENDING};
};

}  // namespace

std::unique_ptr<Lifter> make_arm_lifter(const Arch& arch, Extensions extensions) {
  return std::make_unique<ArmLifter>(arch, extensions);
}

}  // namespace unspool
