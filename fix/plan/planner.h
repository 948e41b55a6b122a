// The directives that one procedure lacks, and those that it should lose.
#pragma once

#include "fix/plan/stations.h"

namespace unspool {

struct Insertion {
  const Event* gap;
  Step step;

  // What the directive's spelling depends on.
  Location cfa_before{};
  bool follows_restore_state = false;  // with no absolute offset for the CFA since
  bool is_set_at_start = false;        // the column has a rule before the first instruction
  bool signs_with_key_b = false;
  bool may_copy_operand = false;  // of the instruction just before, which adds a constant to SP
};

struct Obstacle {
  enum class Kind : uint8_t {
    not_from_directives,  // the FDE is written as data
    no_gap,               // the place for a directive is within a statement, or in another file
    macro_conflict,
    no_rule,  // no row could be right, so the stack is said to end there
  };
  Kind kind;
  Address address;
};

struct Plan {
  std::vector<Insertion> insertions;  // in order
  std::vector<const Event*> removals;
  RegisterSet unsaved;  // callee-saved registers that are said to be undefined somewhere
  std::optional<Obstacle> obstacle;  // with any but no_rule, there is nothing else
};

Plan plan_procedure(const Arch& arch, const Trace& trace, const Procedure& procedure,
                    const Bans& bans, bool prefers_sp);

}  // namespace unspool
