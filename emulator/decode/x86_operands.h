// The operands of an x86 instruction, and the effects that read and write them.
#pragma once

#include "emulator/decode/llvm_mc.h"
#include "emulator/decode/x86_bytes.h"

namespace unspool {

// What each of LLVM's register numbers stands for.
class X86Registers {
 public:
  struct Part {
    Register whole = kNoRegister;  // also for r16 to r31, which are not followed
    uint8_t size = 0;              // zero unless it is part of a general register
    bool is_high_byte = false;
    bool is_pc = false;
    bool is_based_segment = false;  // fs or gs, which do not start at address zero
    bool is_zero = false;           // no register, as an index or a base
  };

  X86Registers(const Arch& arch, const LlvmMc& llvm);
  const Part& operator[](const llvm::MCOperand& operand) const { return parts_[operand.getReg()]; }

  // Of ours, by the numbers that instructions give them: ax, cx, dx, bx, sp, bp, si, di, r8...
  enum Number : uint8_t { ax, cx, dx, bx, sp, bp, si, di, r8, r9, r10, r11 };
  Register numbered(unsigned number) const { return numbered_[number]; }

 private:
  std::vector<Part> parts_;
  std::array<Register, 16> numbered_{};
};

struct X86Operand {
  enum class Kind : uint8_t { none, general, other_register, immediate, memory };
  Kind kind = Kind::none;
  X86Registers::Part part{};
  int64_t immediate = 0;
  const llvm::MCOperand* memory = nullptr;  // base, scale, index, displacement and segment

  bool is(Kind other) const { return kind == other; }
  Register reg() const { return part.whole; }
};

// One instruction while it is being lifted.
class X86Instruction {
 public:
  using Kind = X86Operand::Kind;
  X86Instruction(const Arch& arch, const X86Registers& register_parts,
                 const LlvmMc::Decoded& instruction, X86Prefixes prefix_bytes, Draft& into);

  // In LLVM's order: results first, and a register that is read and written twice. The operands
  // past the last have the kind `none`.
  const X86Operand& operator[](size_t index) const { return operands_[index]; }
  const X86Operand* find(Kind kind) const;
  X86Operand accumulator(uint8_t size) const;

  // Emits `effect` with the address of `memory` as its `a` and `constant`.
  void access(Effect effect, const X86Operand& memory);

  // Returns a register that has the operand's value. Unless that is its own, it is `value`.
  Register read(const X86Operand& operand, uint16_t size);
  void write(const X86Operand& operand, Register from, uint16_t size);

  // Finishes a write to a register, whose whole-word result is already there. A write to 32 bits
  // clears the rest; a narrower one leaves a mixture, which counts as data.
  void narrow(const X86Operand& operand);

  const uint16_t word;
  const X86Registers& registers;
  const LlvmMc::Decoded& decoded;
  const X86Prefixes prefixes;
  Draft& draft;
  const Register value;  // the two temporaries
  const Register pointer;

 private:
  static constexpr size_t kMaxOperands = 8;
  std::array<X86Operand, kMaxOperands> operands_;
};

}  // namespace unspool
