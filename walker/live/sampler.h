// A timer on each thread of a process, and on all that they start.
#pragma once

#include <future>

#include "base/system.h"
#include "formats/process/perf_data.h"
#include "walker/modules/identity.h"

namespace unspool {

class Sampler {
 public:
  // Each tick runs `program`, an eBPF program of type perf_event.
  Sampler(uint64_t frequency, int program);

  // Each throws, with the reason, if it may not.
  void start_at_exec(uint32_t pid);
  size_t attach(uint32_t pid);  // returns its threads; read() then begins by describing it

  // Returns the nanoseconds of processor time that the timers have seen.
  uint64_t stop();

  // Returns when a buffer is filling up, one of `others` can be read, or after `limit`.
  void wait(std::span<const int> others, std::chrono::milliseconds limit);

  // Mappings, forks, execs and exits, in order of time only within each CPU. A perf::Lost says
  // that some may be missing from its time until now.
  void read(perf::EventSink sink);

 private:
  struct Buffer {
    int event;
    std::shared_ptr<perf_event_mmap_page> page;
    bool has_hung_up = false;  // the thread of `event` has ended, though others may write here
  };

  bool open_events(uint32_t tid);
  void collect();

  perf_event_attr attr_{};
  int program_;
  std::vector<Descriptor> events_;
  std::map<int, Buffer> buffers_;  // by CPU
  std::vector<perf::OwnedEvent> unread_;
};

// The first event on a task, of the whole machine, waits some 10 ms for every CPU to take notice.
// This opens one that counts nothing, so that the wait can overlap other work.
std::future<Descriptor> open_idle_event();

// Of a time on the events' clock, which is monotonic_nanoseconds().
WallTime wall_time_of(uint64_t monotonic);

}  // namespace unspool
