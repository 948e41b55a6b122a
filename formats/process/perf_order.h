// Puts the events of a recording in order of time.
//
// perf empties each CPU's buffer in turn, and then marks the end of a round. No later event is
// older than the newest one of the round before, so two rounds are all that need be kept.
#pragma once

#include <queue>

#include "formats/process/perf_data.h"

namespace unspool::perf {

class TimeOrder {
 public:
  explicit TimeOrder(EventSink sink) : sink_(sink) {}

  // An event without a time keeps its place. `bytes` is the memory that holding it back costs.
  void add(OwnedEvent owned, size_t bytes) {
    const uint64_t time = owned.event.time.value_or(newest_);
    newest_ = std::max(newest_, time);
    bytes += sizeof(Held);
    held_bytes_ += bytes;
    held_.push({time, count_++, bytes, std::move(owned)});
  }

  void deliver(bool at_end_of_round) {
    if (at_end_of_round) deliver_until(std::exchange(newest_of_last_round_, newest_));
    while (held_bytes_ > kMaxHeldBytes) deliver_oldest();
  }

  void finish() { deliver_until(UINT64_MAX); }

 private:
  static constexpr uint64_t kMaxHeldBytes = 512 << 20;

  struct Held {
    uint64_t time;
    uint64_t position;
    size_t bytes;
    OwnedEvent owned;

    bool operator<(const Held& other) const {
      return std::tie(time, position) > std::tie(other.time, other.position);
    }
  };

  void deliver_until(uint64_t time) {
    while (!held_.empty() && held_.top().time <= time) deliver_oldest();
  }

  void deliver_oldest() {
    Held oldest = held_.top();
    held_.pop();
    held_bytes_ -= oldest.bytes;
    sink_(std::move(oldest.owned));
  }

  EventSink sink_;
  std::priority_queue<Held> held_;
  uint64_t held_bytes_ = 0;
  uint64_t count_ = 0;
  uint64_t newest_ = 0;
  uint64_t newest_of_last_round_ = 0;
};

}  // namespace unspool::perf
