#include "verifier/program_budget.h"

#include <algorithm>

namespace unspool {

std::optional<int64_t> processed_of(const LoadEstimate& load) {
  if (load.verdict == LoadEstimate::Verdict::cannot_follow) return std::nullopt;
  return load.processed;
}

std::optional<int64_t> ProgramBudget::processed_change() const {
  if (!old || !old->processed || !cost.processed) return std::nullopt;
  return *cost.processed - *old->processed;
}

ProgramBudget budget_for(const BpfObject& object, const BpfProgram& program, const Kernel& kernel,
                         const BpfObject* old) {
  const LoadEstimate load = estimate_load(kernel, object, program);
  ProgramBudget budget{program.name, load, {std::ssize(program.instructions), processed_of(load)}};
  if (old == nullptr) return budget;
  budget.is_compared = true;
  const auto before = std::ranges::find(old->programs, program.name, &BpfProgram::name);
  if (before != old->programs.end()) budget.old = budget_for(*old, *before, kernel, nullptr).cost;
  return budget;
}

}  // namespace unspool
