// Whether a table or a program fits: what the model says, and the limits that the user set.
#pragma once

#include "verifier/budget.h"
#include "verifier/peer_budget.h"

namespace unspool {

struct Limits {
  std::optional<uint64_t> max_bytes;
  std::optional<double> max_insns_per_frame;
  std::optional<uint64_t> min_frames;

  bool any() const { return max_bytes || max_insns_per_frame || min_frames; }
};

struct Judgement {
  std::optional<bool> fits = true;  // nothing if it is too close to call, or out of reach
  bool is_out_of_reach = false;     // the model could not answer what was asked
  std::vector<std::string> reasons{};

  void refuse(std::string reason);
};

Judgement judge(const LoadEstimate& load);
Judgement judge(const Budget& budget, const Limits& limits);
Judgement judge(const Peer& peer, const PeerBudget& budget, const Limits& limits);

}  // namespace unspool
