// The rest of 32-bit ARM: NEON's and the coprocessors' loads and stores, exclusives, and the system
// instructions of both profiles.
//
// LLVM's lists of what these write have holes: a base that is written back, the second and later
// registers of a NEON list, a stack pointer that is swapped for another. Those are read from the
// encoding, whose low 28 bits are mostly the same in ARM and Thumb state.
#include "emulator/decode/arm_unmodelled.h"

#include <llvm/ADT/StringRef.h>

namespace unspool {
namespace {

using Op = Effect::Op;

constexpr unsigned kPcNumber = 15;
constexpr unsigned kSpNumber = 13;

// The d registers that a NEON structure load or store names.
struct RegisterList {
  unsigned count = 0;
  unsigned spacing = 1;
  uint16_t bytes = 0;     // of memory in all
  bool is_whole = false;  // each register is one piece of memory
};

RegisterList list_of_structures(Word word) {
  if (!word.bit(23)) {
    constexpr std::array<uint8_t, 16> kCounts{4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2};
    const unsigned type = word.field(11, 8);
    const bool is_spaced = type == 0b0001 || type == 0b0101 || type == 0b1001;
    return {kCounts[type], is_spaced ? 2U : 1U, static_cast<uint16_t>(kCounts[type] * 8),
            word.bit(9) && type != 0b0011};
  }
  const unsigned elements = word.field(9, 8) + 1;
  const unsigned size = word.field(11, 10);
  if (size != 3) {  // one lane of each
    const bool is_spaced = size != 0 && elements > 1 && word.bit(4 + size);
    return {elements, is_spaced ? 2U : 1U, static_cast<uint16_t>(elements << size)};
  }
  const auto bytes = static_cast<uint16_t>(elements << std::min(word.field(7, 6), 2U));
  const unsigned one_or_two = word.bit(5) ? 2 : 1;
  return elements == 1 ? RegisterList{one_or_two, 1, bytes}
                       : RegisterList{elements, one_or_two, bytes};
}

class Lifting {
 public:
  explicit Lifting(const ArmInstruction& instruction)
      : word_(instruction),
        draft_(instruction.draft),
        name_(instruction.decoded.name),
        link_(instruction.arch.link_register.value_or(kNoRegister)),
        pointer_(temporary(instruction.arch, 1)) {
    if (!name_.consume_front("t2")) name_.consume_front("t");
  }

  bool lift() {
    if (lift_structures()) return word_.field(19, 16) != kPcNumber;
    if (lift_flow()) return true;
    if (word_.decoded.changes_flow() || word_.llvm.writes(word_.decoded, "PC")) return false;
    word_.llvm.clobber(word_.decoded, draft_);
    // A register can wait in a vector register, which is mostly not followed.
    if (name_.starts_with("VMOVR") || name_ == "VMOVDRR" || name_ == "VGETLNi32" ||
        name_.starts_with("VSWP") || is_quad_move())
      draft_.lose_instead(draft_.overwrites);
    if (!lift_coprocessor_transfer() && !lift_exclusive_store() && !lift_system() &&
        word_.decoded.description->mayStore() && name_.contains("ST")) {
      constexpr uint16_t kFarthestOffset = 4096;
      word_.llvm.store_near_operands(word_.decoded, kFarthestOffset, draft_);
    }
    return true;
  }

 private:
  Register general(unsigned number) const {
    return number == kPcNumber ? kNoRegister : word_.arch.by_dwarf[number];
  }
  Register vector(unsigned number) const {
    constexpr unsigned kDwarfD0 = 256;
    return word_.arch.from_dwarf(kDwarfD0 + number).value_or(kNoRegister);
  }
  unsigned first_vector() const { return word_.field(22, 22) << 4 | word_.field(15, 12); }

  bool is_quad_move() const {
    const auto& inst = word_.decoded.inst;
    return name_ == "VORRq" && inst.getOperand(1).getReg() == inst.getOperand(2).getReg();
  }

  // A base that is the PC is not followed.
  Register base() {
    const Register reg = general(word_.field(19, 16));
    if (reg == kNoRegister) draft_.lose(pointer_);
    return reg == kNoRegister ? pointer_ : reg;
  }

  void move_double(Register reg, Register from, int64_t offset, bool loads) {
    if (loads) {
      draft_.load(reg, from, offset, 8);
    } else {
      draft_.store(reg, from, offset, 8);
    }
  }

  bool lift_structures() {
    if (word_.thumb ? !word_.is("1111 1001 xxx0 nnnn dddd xxxx xxxx mmmm")
                    : !word_.is("1111 0100 xxx0 nnnn dddd xxxx xxxx mmmm"))
      return false;
    const RegisterList list = list_of_structures(word_);
    const bool loads = word_.bit(21);
    if (first_vector() + (list.count - 1) * list.spacing >= 32) draft_.flow = Flow::undecodable;
    const Register from = base();
    for (unsigned i = 0; i < list.count; ++i) {
      const Register reg = vector(first_vector() + i * list.spacing);
      if (list.is_whole) {
        move_double(reg, from, i * 8, loads);
      } else if (loads) {
        draft_.overwrite(reg);
      }
    }
    if (!list.is_whole) {
      if (loads) {
        draft_.load(kNoRegister, from, 0, list.bytes);
      } else {
        draft_.store(kNoRegister, from, 0, list.bytes);
      }
    }
    const unsigned step = word_.field(3, 0);
    if (step == kSpNumber) {
      draft_.add(from, from, list.bytes);
    } else if (step != kPcNumber) {
      draft_.add_scaled(from, from, general(step), 0);
    }
    return true;
  }

  bool lift_flow() {
    const auto& inst = word_.decoded.inst;
    const auto starts = [&](const char* start) { return name_.starts_with(start); };
    if (name_ == "LE" || name_ == "LEUpdate" || name_ == "WLS" || starts("MVE_LETP") ||
        starts("MVE_WLSTP")) {
      // Armv8.1-M's loops count in lr.
      word_.llvm.clobber(word_.decoded, draft_);
      draft_.branch(Flow::jump, 4 + inst.getOperand(inst.getNumOperands() - 1).getImm(),
                    name_ == "LE" ? Condition::always : Condition::unknown);
    } else if (name_ == "BXAUT" || name_ == "BXNS" || name_ == "BLXNSr") {
      const Register target = general(name_ == "BXAUT" ? word_.field(19, 16) : word_.field(22, 19));
      if (target == kNoRegister) return false;
      if (name_ == "BLXNSr") {
        draft_.branch_to(Flow::call, target);
        draft_.link = link_;
      } else {
        draft_.branch_to(target == link_ ? Flow::ret : Flow::jump, target);
      }
    } else if (name_ == "SMC" || name_ == "HVC") {
      for (unsigned number = 0; number < 4; ++number) draft_.overwrite(general(number));
    } else if (name_ == "ERET" || name_ == "SUBS_PC_LR" || starts("RFE") || name_ == "HLT" ||
               starts("UDF") || starts("TRAP")) {
      draft_.flow = Flow::trap;
      draft_.is_exotic = !starts("TRAP");  // which LLVM puts where control cannot go
    } else {
      return false;
    }
    return true;
  }

  // P says that the offset counts before the access, U that it is added, and W writes it back.
  bool lift_coprocessor_transfer() {
    const bool is_transfer = word_.is("xxxx 110 PUxW x nnnn dddd cccc iiiiiiii") &&
                             word_.decoded.size == 4 && (!word_.thumb || word_.field(31, 29) == 7);
    const bool is_move = !word_.bit(24) && !word_.bit(23) && !word_.bit(21);
    const bool is_mve_contiguous = name_.starts_with("MVE_V") &&
                                   word_.is("1110 110 PUxW x nnnn ddd1 111x x iiiiiii") && !is_move;
    const bool is_plain = name_.starts_with("LDC") || name_.starts_with("STC") ||
                          name_.starts_with("FLDMX") || name_.starts_with("FSTMX");
    if (!is_transfer || is_move) return false;
    const bool loads = word_.bit(20);
    if (name_ == "VLSTM" || name_ == "VLSTM_T2" || name_.starts_with("VLLDM")) {
      // They set the floating-point registers aside, or clear them, and later bring them back.
      constexpr uint16_t kSaveArea = 0x88;
      if (!loads) draft_.maybe_store(base(), 0, kSaveArea);
      draft_.overwrites = {};
      draft_.lose_instead(word_.arch.all() - word_.arch.general());
      return true;
    }

    int64_t distance = word_.field(7, 0) * 4;
    uint16_t size = 64;  // no coprocessor may move more
    if (name_ == "VSTRH" || name_ == "VLDRH") {
      distance /= 2;
      size = 2;
    } else if (is_mve_contiguous || name_.starts_with("VSTR_") || name_.starts_with("VLDR_")) {
      distance = word_.field(6, 0) << (is_mve_contiguous ? word_.field(8, 7) : 2);
      size = is_mve_contiguous ? 16 : 4;
    } else if (!is_plain) {
      return false;
    }
    const int64_t step = word_.bit(23) ? distance : -distance;
    const int64_t lowest = word_.bit(24) ? step : 0;
    const Register from = base();
    if (name_.starts_with("F")) {
      draft_.overwrites = {};
      for (unsigned i = 0; i < word_.field(7, 1); ++i)
        move_double(vector(first_vector() + i), from, lowest + i * 8, loads);
    } else if (!loads) {
      draft_.maybe_store(from, lowest, size);
    }
    if (word_.bit(21)) {
      draft_.add(from, from, step);
      draft_.overwrites.erase(from);
    }
    draft_.is_exotic = name_.starts_with("LDC") || name_.starts_with("STC");
    return true;
  }

  bool lift_exclusive_store() {
    if (!name_.starts_with("STREX") && !name_.starts_with("STL") && !name_.starts_with("SWP"))
      return false;
    const size_t log_size = std::string_view("BH_D").find(name_.back());
    const uint16_t size = log_size == std::string_view::npos ? 4 : 1 << log_size;
    const bool has_offset = word_.thumb && name_ == "STREX";
    draft_.maybe_store(base(), has_offset ? word_.field(7, 0) * 4 : 0, size);
    return true;
  }

  bool lift_system() {
    if (name_ == "MSR_M" || name_ == "MRS_M") return lift_cortex_m_move();
    if (name_ == "CLRM") {
      for (unsigned number = 0; number < kPcNumber; ++number) {
        if (word_.bit(number)) draft_.overwrite(general(number));
      }
      return draft_.sets_flags = true;
    }
    if (name_.starts_with("VSCCLRM")) {
      for (const llvm::MCOperand& operand : word_.decoded.inst)
        draft_.overwrite(word_.llvm.register_in(operand));
      return true;
    }
    if (name_.starts_with("MSR") || name_.starts_with("CPS") || name_.starts_with("SRS")) {
      // Each mode of the processor has its own sp and lr.
      const bool writes_control = word_.bit(word_.thumb ? 8 : 16) &&
                                  !word_.bit(word_.thumb ? 20 : 22);  // of CPSR, not SPSR
      const bool may_change_mode = name_.starts_with("CPS")
                                       ? name_ == "CPS1p" || name_ == "CPS3p"
                                       : writes_control && name_ != "MSRbanked";
      if (name_.starts_with("SRS")) {
        draft_.maybe_store(kSp, -8, 20);
        draft_.lose(kSp);
      } else if (may_change_mode) {
        draft_.lose(kSp);
        draft_.lose(link_);
      }
      return draft_.sets_flags = true;
    }
    return false;
  }

  // Of a Cortex-M's two stack pointers either may be the current one, and CONTROL chooses which.
  bool lift_cortex_m_move() {
    enum SpecialRegister : uint8_t { kMainSp = 8, kProcessSp = 9, kControl = 20 };
    const unsigned special = word_.field(7, 0);
    const bool is_sp = special == kMainSp || special == kProcessSp;
    if (name_ == "MRS_M") {
      if (is_sp) draft_.lose_instead(draft_.overwrites);
    } else if (is_sp || special == kControl) {
      draft_.lose(kSp);
    } else {
      draft_.sets_flags = true;
    }
    return true;
  }

  const ArmInstruction& word_;
  Draft& draft_;
  llvm::StringRef name_;  // of LLVM's opcode, without what marks it as Thumb's
  Register link_;
  Register pointer_;
};

}  // namespace

bool lift_unmodelled_arm(const ArmInstruction& instruction) { return Lifting(instruction).lift(); }

}  // namespace unspool
