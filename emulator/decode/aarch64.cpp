// AArch64.
//
// Every transfer between registers and memory has one shape: a list of registers, then a memory
// operand, then perhaps an amount to add to the base afterwards. Only the low 64 bits of v8 to v15
// are followed. Capstone 4 predates pointer authentication and SVE, so those go by their encodings
// or through LLVM.
#include "emulator/decode/capstone.h"
#include "emulator/decode/llvm_mc.h"

namespace unspool {
namespace {

using Op = Effect::Op;

std::optional<Transfer> transfer_of(unsigned id) {
  switch (id) {
    case ARM64_INS_LDR:
    case ARM64_INS_LDUR:
    case ARM64_INS_LDP:
    case ARM64_INS_LDNP: return Transfer{true};
    case ARM64_INS_LDRB:
    case ARM64_INS_LDURB: return Transfer{true, 1};
    case ARM64_INS_LDRH:
    case ARM64_INS_LDURH: return Transfer{true, 2};
    case ARM64_INS_LDRSB:
    case ARM64_INS_LDURSB: return Transfer{true, 1, true};
    case ARM64_INS_LDRSH:
    case ARM64_INS_LDURSH: return Transfer{true, 2, true};
    case ARM64_INS_LDRSW:
    case ARM64_INS_LDURSW:
    case ARM64_INS_LDPSW: return Transfer{true, 4, true};
    case ARM64_INS_STR:
    case ARM64_INS_STUR:
    case ARM64_INS_STP:
    case ARM64_INS_STNP:
    case ARM64_INS_STLR: return Transfer{false};
    case ARM64_INS_STRB:
    case ARM64_INS_STURB:
    case ARM64_INS_STLRB: return Transfer{false, 1};
    case ARM64_INS_STRH:
    case ARM64_INS_STURH:
    case ARM64_INS_STLRH: return Transfer{false, 2};
    case ARM64_INS_LD1: return Transfer{true};
    case ARM64_INS_ST1: return Transfer{false};
    default: return std::nullopt;
  }
}

// One instruction. Each lift_ method returns false to leave the instruction to LLVM.
class Lifting {
 public:
  Lifting(const Arch& arch, const RegisterMap& map, const cs_insn& insn, Draft& draft)
      : map_(map),
        id_(insn.id),
        arm_(insn.detail->arm64),
        operands_(arm_.operands, arm_.op_count),
        draft_(draft),
        link_(arch.link_register.value_or(kNoRegister)),
        value_(temporary(arch, 0)),
        pointer_(temporary(arch, 1)) {}

  bool lift() {
    if (const std::optional<Transfer> transfer = transfer_of(id_)) return lift_transfer(*transfer);
    return lift_flow() ||
           (operands_.size() >= 2 && operands_[0].type == ARM64_OP_REG && lift_arithmetic());
  }

 private:
  Register reg(size_t index) const { return map_[operands_[index].reg]; }
  bool is_constant(size_t index) const { return operands_[index].type == ARM64_OP_IMM; }
  int64_t constant(size_t index) const {
    return static_cast<int64_t>(static_cast<uint64_t>(operands_[index].imm)
                                << operands_[index].shift.value);
  }

  // The register, with the operand's extension applied. Its shift is left to the caller.
  Register extended(unsigned number, const cs_arm64_op& operand) {
    if (operand.ext == ARM64_EXT_INVALID || map_[number] == kNoRegister) return map_[number];
    const unsigned kind = operand.ext - ARM64_EXT_UXTB;  // four unsigned sizes, then four signed
    if (kind % 4 == 3) return map_[number];
    draft_.extend(value_, map_[number], 1 << kind % 4, kind >= 4);
    return value_;
  }

  bool lift_flow() {
    switch (id_) {
      case ARM64_INS_NOP: return draft_.is_nop = true;
      case ARM64_INS_B: {
        const bool plain = arm_.cc == ARM64_CC_INVALID || arm_.cc >= ARM64_CC_AL;
        draft_.branch(Flow::jump, operands_[0].imm,
                      plain ? Condition::always : static_cast<Condition>(arm_.cc - ARM64_CC_EQ));
        return true;
      }
      case ARM64_INS_CBZ:
      case ARM64_INS_CBNZ:
      case ARM64_INS_TBZ:
      case ARM64_INS_TBNZ:
        draft_.branch(Flow::jump, operands_.back().imm, Condition::unknown);
        return true;
      case ARM64_INS_BL: draft_.branch(Flow::call, operands_[0].imm); break;
      case ARM64_INS_BLR: draft_.branch_to(Flow::call, reg(0)); break;
      case ARM64_INS_BR: draft_.branch_to(Flow::jump, reg(0)); break;
      case ARM64_INS_RET: draft_.branch_to(Flow::ret, operands_.empty() ? link_ : reg(0)); break;
      case ARM64_INS_BRK:
      case ARM64_INS_HLT:
      case ARM64_INS_ERET: draft_.flow = Flow::trap; return true;
      case ARM64_INS_SVC: draft_.overwrite(map_[ARM64_REG_X0]); return true;
      default: return false;
    }
    draft_.link = link_;
    if (id_ != ARM64_INS_BL && draft_.is_direct()) draft_.flow = Flow::trap;  // through xzr
    return true;
  }

  bool lift_transfer(Transfer transfer) {
    const auto memory =
        std::ranges::find_if(operands_, [](auto& each) { return each.type != ARM64_OP_REG; });
    const std::span registers(operands_.begin(), memory);
    if (memory == operands_.end() || registers.back().vector_index >= 0) return false;
    int64_t offset = 0;
    const bool after = memory + 1 != operands_.end();
    if (memory->type == ARM64_OP_IMM) {
      draft_.address(pointer_, memory->imm);
    } else if (memory->mem.index != ARM64_REG_INVALID) {
      draft_.add_scaled(pointer_, map_[memory->mem.base], extended(memory->mem.index, *memory),
                        memory->shift.value);
    } else {
      draft_.add(pointer_, map_[memory->mem.base]);
      offset = memory->mem.disp;
    }
    for (const cs_arm64_op& operand : registers) {
      const bool half_vector = operand.vas == ARM64_VAS_8B || operand.vas == ARM64_VAS_4H ||
                               operand.vas == ARM64_VAS_2S || operand.vas == ARM64_VAS_1D;
      const uint16_t size =
          transfer.size != 0 ? transfer.size : (half_vector ? 8 : map_.size_of(operand.reg));
      const Register moved = map_[operand.reg];
      const uint16_t low = moved == kNoRegister ? size : std::min<uint16_t>(size, 8);
      if (transfer.loads) {
        draft_.load(moved, pointer_, offset, low, transfer.is_signed);
        if (transfer.is_signed && map_.size_of(operand.reg) == 4)
          draft_.extend(moved, moved, 4, false);
      } else {
        draft_.store(moved, pointer_, offset, low);
        if (size > low) draft_.store(kNoRegister, pointer_, offset + low, size - low);
      }
      offset += size;
    }
    if (memory->type != ARM64_OP_MEM || !(after || arm_.writeback)) return true;
    const Register base = map_[memory->mem.base];
    if (after && memory[1].type == ARM64_OP_REG) {
      draft_.add_scaled(base, pointer_, map_[memory[1].reg], 0);
    } else {
      draft_.add(base, pointer_, after ? memory[1].imm : memory->mem.disp);
    }
    return true;
  }

  bool lift_arithmetic() {
    const Register to = reg(0);
    const unsigned size = map_.size_of(operands_[0].reg);
    if (id_ == ARM64_INS_MOV || id_ == ARM64_INS_FMOV || id_ == ARM64_INS_UMOV) return lift_move();
    if (operands_[0].reg > ARM64_REG_XZR &&
        (operands_[0].reg < ARM64_REG_W0 || operands_[0].reg > ARM64_REG_X28)) {
      return false;  // floating point or vectors
    }
    const size_t last = operands_.size() - 1;
    const bool shifts_left = operands_[last].shift.type <= ARM64_SFT_LSL;
    switch (id_) {
      case ARM64_INS_CMP:
        if (is_constant(1)) draft_.compare(to, kNoRegister, constant(1));
        if (!is_constant(1) && operands_[1].shift.value == 0) draft_.compare(to, reg(1));
        return draft_.sets_flags = true;
      case ARM64_INS_ADR: draft_.address(to, operands_[1].imm); return true;
      case ARM64_INS_ADRP: draft_.address(to, operands_[1].imm, 12); return true;
      case ARM64_INS_MOVZ: draft_.set(to, constant(1)); break;
      case ARM64_INS_MOVN: draft_.set(to, ~constant(1)); break;
      case ARM64_INS_MOVK:
        draft_.emit({Op::insert, to, to, kNoRegister,
                     static_cast<uint16_t>(operands_[1].shift.value), operands_[1].imm});
        break;
      case ARM64_INS_ADD:
      case ARM64_INS_SUB:
        if (last != 2 || !shifts_left) return false;
        if (is_constant(2)) {
          draft_.add(to, reg(1), id_ == ARM64_INS_ADD ? constant(2) : -constant(2));
        } else {
          draft_.emit({id_ == ARM64_INS_ADD ? Op::add : Op::subtract, to, reg(1),
                       extended(operands_[2].reg, operands_[2]),
                       static_cast<uint16_t>(operands_[2].shift.value)});
        }
        break;
      case ARM64_INS_AND:
      case ARM64_INS_ORR:
        if (last != 2 || !is_constant(2) || (id_ == ARM64_INS_ORR && reg(1) != kNoRegister))
          return false;
        id_ == ARM64_INS_AND ? draft_.mask(to, reg(1), operands_[2].imm)
                             : draft_.set(to, operands_[2].imm);
        break;
      case ARM64_INS_LSL:
        if (last != 2 || !is_constant(2)) return false;
        draft_.add_scaled(to, kNoRegister, reg(1), operands_[2].imm);
        break;
      case ARM64_INS_SXTW: draft_.extend(to, reg(1), 4, true); break;
      case ARM64_INS_UXTB: draft_.extend(to, reg(1), 1, false); break;
      case ARM64_INS_UXTH: draft_.extend(to, reg(1), 2, false); break;
      case ARM64_INS_CSEL: draft_.emit({Op::select, to, reg(1), reg(2)}); break;
      default: return false;
    }
    if (size == 4) draft_.extend(to, to, 4, false);
    draft_.sets_flags = arm_.update_flags;
    return true;
  }

  bool lift_move() {
    const cs_arm64_op& from = operands_[1];
    if (from.type != ARM64_OP_REG || operands_[0].vector_index >= 0) return false;
    const bool zero = from.reg == ARM64_REG_XZR || from.reg == ARM64_REG_WZR;
    const unsigned size = map_.size_of(operands_[0].reg);
    if (size < 8 && (from.reg < ARM64_REG_W0 || from.reg > ARM64_REG_W30) && !zero) return false;
    if ((reg(1) == kNoRegister && !zero) || from.vector_index > 0) {
      draft_.lose(reg(0));
    } else {
      size < 8 ? draft_.extend(reg(0), reg(1), 4, false) : draft_.add(reg(0), reg(1));
    }
    return true;
  }

  const RegisterMap& map_;
  unsigned id_;
  const cs_arm64& arm_;
  std::span<const cs_arm64_op> operands_;
  Draft& draft_;
  Register link_;
  Register value_;
  Register pointer_;
};

class Aarch64Lifter final : public Lifter {
 public:
  explicit Aarch64Lifter(const Arch& arch)
      : arch_(arch),
        capstone_(CS_ARCH_ARM64, CS_MODE_ARM),
        llvm_(arch, false),
        link_(arch.link_register.value_or(kNoRegister)) {
    constexpr unsigned kDwarfV0 = 64;
    for (unsigned i = 0; i < 32; ++i) {
      const auto vector = arch.from_dwarf(kDwarfV0 + i);
      for (const auto& [first, size] : {std::pair{ARM64_REG_B0, 1},
                                        {ARM64_REG_H0, 2},
                                        {ARM64_REG_S0, 4},
                                        {ARM64_REG_D0, 8},
                                        {ARM64_REG_Q0, 16},
                                        {ARM64_REG_V0, 16}}) {
        map_.add(first + i, vector, size);
      }
      if (i <= 30) map_.add(ARM64_REG_W0 + i, arch.from_dwarf(i), 4);
      if (i <= 28) map_.add(ARM64_REG_X0 + i, arch.from_dwarf(i), 8);
    }
    map_.add(ARM64_REG_X29, kFp, 8);
    map_.add(ARM64_REG_X30, link_, 8);
    map_.add(ARM64_REG_SP, kSp, 8);
    map_.add(ARM64_REG_WSP, kSp, 4);
    map_.add(ARM64_REG_XZR, std::nullopt, 8);
    map_.add(ARM64_REG_WZR, std::nullopt, 4);
  }

  Encoding measure(const uint8_t* code, bool /*thumb*/) const override {
    const uint32_t word = ByteReader({code, 4}).u32();
    const auto field = [&](unsigned low, unsigned bits) {
      return Encoding{4, static_cast<int32_t>(sign_extend(word >> low, bits) * 4), 0,
                      ((1U << bits) - 1) << low};
    };
    if ((word & 0x7c000000) == 0x14000000) return field(0, 26);  // b, bl
    if ((word & 0xff000010) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
      return field(5, 19);                                       // b.cond, cbz
    if ((word & 0x7e000000) == 0x36000000) return field(5, 14);  // tbz
    return {4};
  }

  bool lift(Bytes code, bool /*thumb*/, Draft& draft) override {
    const uint32_t word = ByteReader(code).u32();
    draft.size = 4;
    if (lift_by_encoding(word, draft)) return true;
    const cs_insn* insn = capstone_.decode(code);
    if (insn != nullptr && Lifting(arch_, map_, *insn, draft).lift()) return true;

    const auto decoded = llvm_.decode(code);
    if (!decoded || decoded->changes_flow()) return false;
    draft.list.clear();
    if (!lift_scalable_transfer(word, draft)) lift_unmodelled(word, *decoded, draft);
    return true;
  }

 private:
  Register base_in(uint32_t field) const {
    return arch_.from_dwarf(field & 31).value_or(kNoRegister);
  }

  bool lift_by_encoding(uint32_t word, Draft& draft) const {
    const bool to_zero = (word >> 5 & 31) == 31;
    if (word >> 16 == 0) {  // udf
      draft.flow = Flow::trap;
    } else if ((word & 0xffffff9f) == 0xd503231f) {  // paciaz, paciasp, pacibz, pacibsp
      draft.emit({Op::sign_pointer, link_});
    } else if ((word & 0xffffff9f) == 0xd503239f ||
               word == 0xd50320ff) {  // their auts, and xpaclri
      draft.emit({Op::strip_pointer, link_});
    } else if ((word & 0xfffffbff) == 0xd65f0bff) {  // retaa, retab
      draft.emit({Op::strip_pointer, link_});
      draft.branch_to(Flow::ret, link_);
    } else if ((word & 0xfedff800) == 0xd61f0800 && !to_zero) {  // braa, blraa and their kin
      draft.branch_to((word >> 21 & 1) != 0 ? Flow::call : Flow::jump, base_in(word >> 5));
      draft.link = link_;
    } else if ((word & 0xffffc000) == 0xdac10000 &&
               (word & 31) != 31) {  // pacia, autia and their kin
      draft.emit({(word >> 12 & 1) != 0 ? Op::strip_pointer : Op::sign_pointer, base_in(word)});
    } else if ((word & 0xffa0f800) == 0x04205000) {  // addvl, addpl
      const int64_t granule_bytes = (word >> 22 & 1) != 0 ? 1 : 8;
      draft.emit({Op::add_vectors, base_in(word), base_in(word >> 16), kNoRegister, 0,
                  sign_extend(word >> 5, 6) * granule_bytes});
    } else {
      return false;
    }
    return true;
  }

  // `ldr` and `str` of a whole SVE register, whose first 8 bytes are the d register.
  bool lift_scalable_transfer(uint32_t word, Draft& draft) const {
    const bool loads = (word & 0xffc0e000) == 0x85804000;
    if (!loads && (word & 0xffc0e000) != 0xe5804000) return false;
    const Register pointer = temporary(arch_, 1);
    const Register moved = map_[ARM64_REG_D0 + (word & 31)];
    const int64_t vectors = sign_extend((word >> 16 & 0x3f) << 3 | (word >> 10 & 7), 9);
    draft.emit({Op::add_vectors, pointer, base_in(word >> 5), kNoRegister, 0, vectors * 8});
    loads ? draft.load(moved, pointer, 0, 8) : draft.store(moved, pointer, 0, 8);
    return true;
  }

  void lift_unmodelled(uint32_t word, const LlvmMc::Decoded& decoded, Draft& draft) const {
    llvm_.clobber(decoded, draft);
    const bool is_load_or_store = (word & 0x0a000000) == 0x08000000;
    if (is_load_or_store && decoded.description->mayStore() && decoded.name.starts_with("ST") &&
        !decoded.name.contains('G')) {
      const bool structures = (word & 0xbf000000) == 0x0c000000;
      const unsigned lane_size = (word & 0xbf000000) == 0x0d000000 ? 1 : 1 << (word >> 30);
      draft.maybe_store(base_in(word >> 5), 0, structures ? 16 : lane_size);
    }
    if (!decoded.description->mayLoad()) return;
    // It may be a restore, in a form that is not followed.
    for (const Register reg : draft.overwrites - arch_.general()) {
      if (base_in(word >> 5) > kFp) continue;
      draft.lose(reg);
      draft.overwrites.erase(reg);
    }
  }

  const Arch& arch_;
  Capstone capstone_;
  LlvmMc llvm_;
  Register link_;
  RegisterMap map_{ARM64_REG_ENDING};
};

}  // namespace

std::unique_ptr<Lifter> make_aarch64_lifter(const Arch& arch) {
  return std::make_unique<Aarch64Lifter>(arch);
}

}  // namespace unspool
