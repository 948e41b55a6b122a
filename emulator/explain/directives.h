#pragma once

#include "emulator/domain/rules.h"

namespace unspool {

// One assembler directive, named as it is written after ".cfi_".
struct Directive {
  enum class Kind : uint8_t {
    def_cfa,            // reg, offset
    adjust_cfa_offset,  // offset
    offset,             // reg, offset from the CFA
    rel_offset,         // reg, offset from the CFA's register
    register_,          // reg, other
    restore,            // reg
    undefined,          // reg
    negate_ra_state,
    escape,  // bytes: no directive has a name for a rule that is an expression
  };
  Kind kind;
  Register reg = kNoRegister;  // kPc only where the return address has a column of its own
  int64_t offset = 0;
  Register other = kNoRegister;
  std::vector<uint8_t> bytes{};
};

// The directives that turn the `wrong` rules of `stated` into those of `actual`. With a wrong CFA
// come the saves that the row does not mention yet. Empty if no directive can.
std::vector<Directive> directives_for(const Arch& arch, const Row& stated, const DerivedRow& actual,
                                      std::span<const Register> wrong);

}  // namespace unspool
