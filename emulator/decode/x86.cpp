// x86-64 and i386.
//
// Capstone gives the operands of the instructions that move values or the stack. Its flags for what
// is read and written are often wrong, so for every other instruction those come from LLVM.
#include "emulator/decode/capstone.h"
#include "emulator/decode/llvm_mc.h"
#include "emulator/decode/x86_length.h"
#include "emulator/decode/x86_operands.h"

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
    if (insn != nullptr && lift_x86_operands(arch_, map_, *insn, draft)) {
      draft.size = insn->size;
      return true;
    }
    draft = {};
    return lift_with_llvm(code, insn, draft);
  }

 private:
  bool lift_with_llvm(Bytes code, const cs_insn* insn, Draft& draft) const {
    std::optional<LlvmMc::Decoded> decoded;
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
  void lift_store(const LlvmMc::Decoded& decoded, const cs_insn* insn, Draft& draft) const {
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
  LlvmMc llvm_;
  RegisterMap map_{X86_REG_ENDING};
};

}  // namespace

std::unique_ptr<Lifter> make_x86_lifter(const Arch& arch) {
  return std::make_unique<X86Lifter>(arch);
}

}  // namespace unspool
