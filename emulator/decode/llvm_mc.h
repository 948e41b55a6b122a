// LLVM's disassemblers: they decode instructions, list the registers that each writes, and print
// it.
#pragma once

#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrDesc.h>

#include <memory>

#include "emulator/decode/lifter.h"

namespace llvm {
class MCRegisterInfo;
}

namespace unspool {

// Extensions that choose another of ARM's architectures than Armv8-A.
constexpr std::string_view kCortexM = "mclass";
constexpr std::string_view kArmV7 = "v7";

// Not for sharing between threads.
class LlvmMc {
 public:
  struct Decoded {
    llvm::MCInst inst;
    uint8_t size;
    const llvm::MCInstrDesc* description;
    std::string_view name;  // of LLVM's opcode, such as "C_ADDI16SP"
    bool is_unpredictable;  // the architecture does not say what this choice of operands does

    bool changes_flow() const {
      return description->isBranch() || description->isCall() || description->isReturn();
    }
  };

  explicit LlvmMc(const Arch& arch, Extensions extensions = {}, bool thumb = false);
  ~LlvmMc();

  std::optional<Decoded> decode(Bytes code) const;
  std::string print(const Decoded& decoded, Address address) const;
  std::string print_in_intel_syntax(const Decoded& decoded) const;

  unsigned opcode_count() const;
  const llvm::MCRegisterInfo& registers() const;

  // The one of our registers that an operand is all or part of, or kNoRegister.
  Register register_in(const llvm::MCOperand& operand) const;

  // Makes `draft` overwrite all that the instruction may write, but for memory.
  void clobber(const Decoded& decoded, Draft& draft) const;
  bool writes(const Decoded& decoded, std::string_view register_name) const;

  // For a store whose addressing is not known: any operand may be its base.
  void store_near_operands(const Decoded& decoded, uint16_t farthest_offset, Draft& draft) const;

 private:
  struct Parts;
  const Arch& arch_;
  std::unique_ptr<Parts> parts_;
  std::vector<RegisterSet> overlaps_;  // by LLVM's register number
  unsigned flags_register_ = 0;
};

// Instructions as text.
class Disassembler {
 public:
  Disassembler(const Arch& arch, Extensions extensions) : arch_(arch), extensions_(extensions) {}
  std::string text_of(Bytes code, const Located& located);

 private:
  const Arch& arch_;
  Extensions extensions_;
  std::array<std::unique_ptr<LlvmMc>, 2> by_mode_;
  bool in_it_block_ = false;
};

}  // namespace unspool
