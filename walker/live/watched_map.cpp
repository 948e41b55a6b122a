#include "walker/live/watched_map.h"

#include "loader/kernel_sampler.h"
#include "walker/live/sampler.h"

namespace unspool {

uint64_t WatchedMap::look() {
  const std::lock_guard lock(mutex_);
  const uint64_t before = std::exchange(looked_at_, monotonic_nanoseconds());
  const Stamp stamp = stamp_of(file_.path).value_or(Stamp());
  if (!history_.empty() && stamp.size < history_.back().size) history_.clear();
  if (stamp.size > (history_.empty() ? 0 : history_.back().size)) {
    // The file's own time is closer than ours, unless somebody has set it, or the clock.
    const int64_t age = (wall_time_of(looked_at_) - stamp.written).count();
    const auto oldest = static_cast<int64_t>(looked_at_ - before);
    history_.push_back({stamp.size, looked_at_ - std::clamp<int64_t>(age, 0, oldest)});
  }
  return history_.empty() ? 0 : history_.back().time;
}

std::vector<PerfMap::Growth> WatchedMap::history() const {
  const std::lock_guard lock(mutex_);
  return history_;
}

}  // namespace unspool
