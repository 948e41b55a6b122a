#pragma once

#include <bit>
#include <cstdint>

namespace unspool {

// An index into an architecture's register list. Rows, the emulator and the runtime's register
// file all use it. The two registers that every step touches have the same index everywhere.
using Register = uint8_t;

constexpr Register kSp = 0;
constexpr Register kFp = 1;
constexpr unsigned kMaxGeneralRegisters = 32;
constexpr unsigned kMaxRegisters = 44;  // with the callee-saved floating-point registers

// Pseudo-registers.
constexpr Register kCfa = 61;
constexpr Register kPc = 62;
constexpr Register kNoRegister = 63;

class RegisterSet {
 public:
  constexpr RegisterSet() = default;
  constexpr explicit RegisterSet(uint64_t bits) : bits_(bits) {}
  static constexpr RegisterSet of(Register reg) { return RegisterSet(uint64_t{1} << reg); }
  static constexpr RegisterSet first(unsigned count) {
    return RegisterSet((uint64_t{1} << count) - 1);
  }

  constexpr uint64_t bits() const { return bits_; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(Register reg) const { return (bits_ >> reg & 1) != 0; }
  constexpr void insert(Register reg) { bits_ |= of(reg).bits_; }
  constexpr void erase(Register reg) { bits_ &= ~of(reg).bits_; }

  constexpr RegisterSet operator|(RegisterSet other) const {
    return RegisterSet(bits_ | other.bits_);
  }
  constexpr RegisterSet operator&(RegisterSet other) const {
    return RegisterSet(bits_ & other.bits_);
  }
  constexpr RegisterSet operator-(RegisterSet other) const {
    return RegisterSet(bits_ & ~other.bits_);
  }
  constexpr RegisterSet& operator|=(RegisterSet other) { return *this = *this | other; }
  constexpr bool operator==(const RegisterSet&) const = default;

  // A set is its own iterator, lowest register first.
  constexpr RegisterSet begin() const { return *this; }
  static constexpr RegisterSet end() { return {}; }
  constexpr Register operator*() const { return std::countr_zero(bits_); }
  constexpr void operator++() { bits_ &= bits_ - 1; }

 private:
  uint64_t bits_ = 0;
};

}  // namespace unspool
