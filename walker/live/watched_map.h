// A perf map that is watched as it grows, so that its lines get times. Any thread may use it.
#pragma once

#include <mutex>

#include "formats/process/perf_map.h"
#include "walker/live/procfs.h"

namespace unspool {

class WatchedMap {
 public:
  explicit WatchedMap(ReachablePath file) : file_(std::move(file)) {}

  const ReachablePath& file() const { return file_; }

  // Returns when it last grew, or zero.
  uint64_t look();
  std::vector<PerfMap::Growth> history() const;

 private:
  const ReachablePath file_;
  mutable std::mutex mutex_;
  std::vector<PerfMap::Growth> history_;
  uint64_t looked_at_ = 0;
};

}  // namespace unspool
