// What the programs in somebody's eBPF object cost to load.
#pragma once

#include "loader/kernel_object.h"
#include "verifier/model/load.h"

namespace unspool {

struct ProgramCost {
  int64_t insns;
  std::optional<int64_t> processed;  // nothing if the model cannot follow the program
};

struct ProgramBudget {
  std::string name;
  LoadEstimate load;
  ProgramCost cost;
  bool is_compared = false;
  std::optional<ProgramCost> old{};      // if it is compared, and was in the old object
  std::optional<LoadReport> measured{};  // by the running kernel

  std::optional<int64_t> processed_change() const;
};

std::optional<int64_t> processed_of(const LoadEstimate& load);

// `old` is an object to compare with, or null.
ProgramBudget budget_for(const BpfObject& object, const BpfProgram& program, const Kernel& kernel,
                         const BpfObject* old);

}  // namespace unspool
