// The assembler's view of a function's CFI, directive by directive.
#pragma once

#include <memory>

#include "fix/plan/step.h"

namespace unspool {

// What the directives up to some point have said.
struct Rules {
  Row row;
  RegisterSet ours;  // the columns whose rule is not the source's
  bool follows_restore_state = false;
  size_t depth = 0;  // of remembered states
  std::shared_ptr<const Rules> remembered{};

  void apply(const Step& step, bool is_ours);
};

}  // namespace unspool
