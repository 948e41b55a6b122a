// Budgets in words and as JSON.
#pragma once

#include "loader/own_stack.h"
#include "verifier/judgement.h"
#include "verifier/program_budget.h"

namespace unspool {

// The name of our own unwinder among the profiles.
constexpr const char* kOwnProfile = "unspool";

// What every budget's report starts with.
struct BudgetHeading {
  const File& file;
  const Kernel& kernel;
  Judgement judgement;
  bool colour = false;  // in text
};

std::string as_text(const BudgetHeading& heading, const Budget& budget,
                    const std::optional<Measurement>& measured);
std::string as_text(const BudgetHeading& heading, const Peer& peer, const PeerBudget& budget);
std::string as_text(const BudgetHeading& heading, const ProgramBudget& budget);

std::string as_json(const BudgetHeading& heading, const Budget& budget,
                    const std::optional<Measurement>& measured);
std::string as_json(const BudgetHeading& heading, const Peer& peer, const PeerBudget& budget);
std::string as_json(const BudgetHeading& heading, const ProgramBudget& budget);

}  // namespace unspool
