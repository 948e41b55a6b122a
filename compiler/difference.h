// How unwinding changed between two builds.
#pragma once

#include "compiler/compile.h"

namespace unspool {

struct ChangedFunction {
  std::string name;  // empty without a symbol
  Address address;   // in the new build
};

struct Difference {
  std::vector<ChangedFunction>
      lost;  // had a usable rule for each instruction, or for some, and has fewer
  std::vector<ChangedFunction> gained;
  uint64_t added = 0;
  uint64_t removed = 0;
};

struct Build {
  const Program& program;
  const Sidecar& sidecar;
};

// Functions are matched by name where both builds have it, and otherwise by their instructions.
Difference compare_builds(Build old_build, Build new_build);

}  // namespace unspool
