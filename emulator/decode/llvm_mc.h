// LLVM's disassemblers: they decode what Capstone cannot, know what each instruction writes, and
// print it.
#pragma once

#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrDesc.h>

#include <memory>

#include "emulator/decode/lifter.h"

namespace unspool {

// Not for sharing between threads.
class LlvmMc {
 public:
  struct Decoded {
    llvm::MCInst inst;
    uint8_t size;
    const llvm::MCInstrDesc* description;
    std::string_view name;  // of LLVM's opcode, such as "C_ADDI16SP"

    bool changes_flow() const {
      return description->isBranch() || description->isCall() || description->isReturn();
    }
  };

  LlvmMc(const Arch& arch, bool thumb);
  ~LlvmMc();

  std::optional<Decoded> decode(Bytes code) const;
  std::string print(const Decoded& decoded, Address address) const;

  // The one of our registers that an operand is all or part of, or kNoRegister.
  Register register_in(const llvm::MCOperand& operand) const;

  // Makes `draft` overwrite all that the instruction may write, but for memory.
  void clobber(const Decoded& decoded, Draft& draft) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::vector<RegisterSet> overlaps_;  // by LLVM's register number
  unsigned flags_register_ = 0;
};

// Instructions as text.
class Disassembler {
 public:
  explicit Disassembler(const Arch& arch) : arch_(arch) {}
  std::string text_of(Bytes code, const Located& located);

 private:
  const Arch& arch_;
  std::array<std::unique_ptr<LlvmMc>, 2> by_mode_;
  bool in_it_block_ = false;
};

}  // namespace unspool
