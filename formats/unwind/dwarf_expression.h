#pragma once

#include "arch/arch.h"

namespace unspool {

// An expression may look at this many low bits of the PC, as those of PLTs do. They are the same
// wherever the file is loaded.
constexpr Address kPcBitsPeriod = 64;

enum class ExpressionUse : uint8_t {
  cfa,      // gives the CFA
  address,  // starts with the CFA on the stack, and gives the address of a saved value
  value,    // starts with the CFA on the stack, and gives the value itself
};

struct ReducedExpression {
  Location location;
  bool depends_on_address;
};

// Runs a DWARF expression with symbols for the registers, as it would run at `address`. The result
// is opaque if no Location can say it. Throws if the expression is malformed.
ReducedExpression reduce_expression(const Arch& arch, Bytes expression, ExpressionUse use,
                                    Address address);

// Nothing if its value depends on a register.
std::optional<uint64_t> reduce_to_constant(const Arch& arch, Bytes expression);

}  // namespace unspool
