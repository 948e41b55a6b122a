// Rows and states, each in terms of the other.
#pragma once

#include "emulator/domain/state.h"

namespace unspool {

// What an unwinder would get from the location, given the right CFA.
Value evaluate(const State& state, const Location& location, Register reg = kNoRegister);

// Whether the row gives the caller's SP, return address and `registers`, or is too opaque to say.
bool row_fits(const State& state, const Row& row, RegisterSet registers);

// Whether some row could describe both states. If not, they cannot both reach one instruction.
bool can_share_a_row(const Arch& arch, const State& a, const State& b);

// A row without the registers that still hold their values.
struct DerivedRow {
  Location cfa = Location::undefined();
  Location ra = Location::undefined();
  bool signed_ra = false;
  SigningKey key = SigningKey::any;
  std::vector<std::pair<Register, Location>> saved;

  bool is_complete() const { return cfa.is_computed() && ra.has_base(); }
  Location rule_for(Register reg) const;  // also for kCfa and kPc
  Row to_row() const;
  bool operator==(const DerivedRow&) const = default;
};

// The rules that find the CFA by adding back what SP was lowered by, those with a slot first.
llvm::SmallVector<Location, 2> rules_by_distance(const Arch& arch, const State& state);

// Where the state has the caller's values. The CFA is based on SP if that is known and `trusts_sp`.
DerivedRow derive_row(const Arch& arch, const State& state, bool trusts_sp);

}  // namespace unspool
