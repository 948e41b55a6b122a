#pragma once

#include <capstone/capstone.h>

#include <vector>

#include "arch/arch.h"

namespace unspool {

// One Capstone handle, with operand details.
class Capstone {
 public:
  Capstone(cs_arch arch, cs_mode mode);
  ~Capstone();
  Capstone(const Capstone&) = delete;
  Capstone& operator=(const Capstone&) = delete;

  // Decodes at address zero. The result is null, or valid until the next call.
  const cs_insn* decode(Bytes code);

 private:
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

// Capstone's register numbers to ours.
class RegisterMap {
 public:
  explicit RegisterMap(size_t count) : entries_(count) {}

  // `size` is how many bytes the name stands for. The descriptor need not have the register.
  void add(unsigned number, std::optional<Register> reg, unsigned size) {
    entries_[number] = {reg.value_or(kNoRegister), static_cast<uint8_t>(size)};
  }
  Register operator[](unsigned number) const { return entries_.at(number).reg; }
  uint16_t size_of(unsigned number) const { return entries_.at(number).size; }

 private:
  struct Mapped {
    Register reg = kNoRegister;
    uint8_t size = 0;
  };
  std::vector<Mapped> entries_;
};

}  // namespace unspool
