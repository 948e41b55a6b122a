// What one CFI directive does to the row.
#pragma once

#include "arch/row.h"

namespace unspool {

struct Step {
  // Several in one gap go in this order.
  enum class Kind : uint8_t {
    end,
    start,
    restore_state,
    cfa,  // location
    cfa_register,
    cfa_offset,
    adjust_cfa_offset,
    negate_ra_state,
    rule,           // for `column`, which is kPc for the return address
    relative_rule,  // the same, but the offset is from the CFA's register
    remember_state,
  };
  Kind kind;
  Register column = kNoRegister;  // kCfa for all four that change the CFA
  Location location{};
};

}  // namespace unspool
