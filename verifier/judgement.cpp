#include "verifier/judgement.h"

#include "loader/deployment.h"

namespace unspool {
namespace {

constexpr const char* kNoRows = "it has no unwind rows, so no stack can be walked through it";

void limit_bytes(Judgement& judgement, uint64_t bytes, std::optional<uint64_t> limit) {
  if (!limit || bytes <= *limit) return;
  judgement.refuse(fmt::format("the table takes {} bytes, over the limit of {}", bytes, *limit));
}

void require_frames(Judgement& judgement, uint32_t frames, std::optional<uint64_t> wanted) {
  if (frames >= wanted.value_or(0)) return;
  judgement.refuse(fmt::format("stacks end at {} frames, short of {}", frames, *wanted));
}

}  // namespace

void Judgement::refuse(std::string reason) {
  fits = false;
  reasons.push_back(std::move(reason));
}

Judgement judge(const LoadEstimate& load) {
  using enum LoadEstimate::Verdict;
  if (load.verdict == fits) return {};
  if (load.verdict == refused) return {.fits = false, .reasons = {load.reason}};
  if (load.verdict == too_close) return {.fits = std::nullopt, .reasons = {load.reason}};
  return {.fits = std::nullopt,
          .is_out_of_reach = true,
          .reasons = {"the model cannot follow it: " + load.reason}};
}

Judgement judge(const Budget& budget, const Limits& limits) {
  Judgement judgement = judge(budget.load);
  if (budget.lacks_rows) judgement.refuse(kNoRows);
  limit_bytes(judgement, budget.map_bytes,
              std::min(limits.max_bytes.value_or(kMaxArenaLimit), kMaxArenaLimit));
  require_frames(judgement, budget.max_frames, limits.min_frames);
  if (limits.max_insns_per_frame && budget.cold.mean > *limits.max_insns_per_frame) {
    judgement.refuse(
        fmt::format("a frame takes a mean of {:.1f} instructions, over the limit of {}",
                    budget.cold.mean, *limits.max_insns_per_frame));
  }
  return judgement;
}

Judgement judge(const Peer& peer, const PeerBudget& budget, const Limits& limits) {
  Judgement judgement;
  if (!budget.refusal.empty()) judgement.refuse(budget.refusal);
  if (budget.lacks_rows) judgement.refuse(kNoRows);
  require_frames(judgement, peer.max_frames, limits.min_frames);
  limit_bytes(judgement, budget.map_bytes.value_or(0), limits.max_bytes);
  const bool limits_the_unknown =
      limits.max_insns_per_frame || (limits.max_bytes && !budget.map_bytes);
  if (!limits_the_unknown || judgement.fits == false) return judgement;
  return {.fits = std::nullopt,
          .is_out_of_reach = true,
          .reasons = {"a limit was set on a figure that this profile lacks"}};
}

}  // namespace unspool
