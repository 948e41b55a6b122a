// What an architecture has to provide to be emulated.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <memory>

#include "arch/arch.h"
#include "emulator/decode/instruction.h"

namespace unspool {

// What a file's attributes say that its code uses; see Program::extensions().
using Extensions = std::span<const std::string>;

// Two more registers than the descriptor has. A value lasts in one to the end of its block at most.
constexpr unsigned kTemporaries = 2;
inline Register temporary(const Arch& arch, unsigned index) {
  return arch.registers.size() + index;
}

// An instruction's bytes with its displacement taken out, so that more of them repeat.
struct Encoding {
  static constexpr size_t kMaxSize = 15;
  uint8_t size;
  int32_t displacement = 0;
  uint8_t cleared_at = 0;     // the displacement was in the 8 bytes from here,
  uint64_t cleared_bits = 0;  // in these bits
};

// An instruction while it is being lifted. Writes to kNoRegister are dropped.
struct Draft : Instruction {
  using Op = Effect::Op;
  llvm::SmallVector<Effect, 8> list;

  void emit(const Effect& effect) {
    const bool has_result = effect.op != Op::store && effect.op != Op::maybe_store &&
                            effect.op != Op::compare && effect.op != Op::compare_memory;
    if (!has_result || effect.to != kNoRegister) list.push_back(effect);
  }
  void set(Register to, int64_t constant) { add(to, kNoRegister, constant); }
  void add(Register to, Register a, int64_t constant = 0) {
    add_scaled(to, a, kNoRegister, 0, constant);
  }
  void add_scaled(Register to, Register a, Register b, uint16_t shift, int64_t constant = 0) {
    emit({Op::add, to, a, b, shift, constant});
  }
  void subtract(Register to, Register a, Register b, uint16_t shift = 0) {
    emit({Op::subtract, to, a, b, shift});
  }
  void address(Register to, int64_t constant, uint16_t aligned_bits = 0) {
    uses_address = true;
    emit({Op::address, to, kNoRegister, kNoRegister, aligned_bits, constant});
    if (to != kNoRegister) displace_last();
  }
  void partial_address(Register to, int64_t constant, uint16_t aligned_bits = 0) {
    address(to, constant, aligned_bits);
    if (to != kNoRegister) list.back().is_partial = true;
  }
  void displace_last() { list.back().is_displaced = true; }
  void mask(Register to, Register a, int64_t bits) {
    emit({Op::mask, to, a, kNoRegister, 0, bits});
  }
  void extend(Register to, Register a, uint16_t bytes, bool is_signed) {
    emit({is_signed ? Op::sign_extend : Op::zero_extend, to, a, kNoRegister, bytes});
  }
  void load(Register to, Register base, int64_t offset, uint16_t bytes, bool is_signed = false) {
    // A load to a register that is not followed still shows that the bytes are data.
    list.push_back({is_signed ? Op::load_signed : Op::load, to, base, kNoRegister, bytes, offset});
  }
  void store(Register value, Register base, int64_t offset, uint16_t bytes) {
    emit({Op::store, kNoRegister, base, value, bytes, offset});
  }
  void maybe_store(Register base, int64_t offset, uint16_t bytes) {
    emit({Op::maybe_store, kNoRegister, base, kNoRegister, bytes, offset});
  }
  void maybe_store_each(Register base, uint16_t element_bytes, Register count) {
    emit({Op::maybe_store, kNoRegister, base, count, element_bytes});
  }
  // At addresses that data chooses, as a scatter's are.
  void store_somewhere(Register spare) {
    lose(spare);
    maybe_store(spare, 0, 1);
  }
  void lose(Register to) { emit({Op::lose, to}); }
  void lose_instead(RegisterSet registers) {
    for (const Register reg : registers) lose(reg);
    overwrites = overwrites - registers;
  }
  void compare(Register a, Register b, uint16_t bytes, int64_t constant = 0) {
    emit({Op::compare, kNoRegister, a, b, bytes, constant});
  }
  void overwrite(Register reg) {
    if (reg != kNoRegister) overwrites.insert(reg);
  }
  void branch(Flow kind, int64_t by, Condition when = Condition::always) {
    flow = kind;
    distance = static_cast<int32_t>(by);
    if (when != Condition::always) condition = when;
  }
  void branch_to(Flow kind, Register reg) {
    flow = kind;
    target = reg;
  }
};

// Not for sharing between threads.
class Lifter {
 public:
  virtual ~Lifter() = default;

  // A quick look at the instruction at `code`, where 32 bytes can be read. It only has to be right
  // for speed: if the size turns out otherwise, the instruction is lifted from its real bytes.
  virtual Encoding measure(const uint8_t* code, bool thumb) const = 0;

  // Lifts the instruction as if it were at address zero. Returns false if there is none.
  virtual bool lift(Bytes code, bool thumb, Draft& draft) = 0;
};

std::unique_ptr<Lifter> make_x86_lifter(const Arch& arch);
std::unique_ptr<Lifter> make_aarch64_lifter(const Arch& arch);
std::unique_ptr<Lifter> make_arm_lifter(const Arch& arch, Extensions extensions);
std::unique_ptr<Lifter> make_riscv_lifter(const Arch& arch, Extensions extensions);

}  // namespace unspool
