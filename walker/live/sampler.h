// A timer on one process and all that it starts, from its next exec on.
#pragma once

#include "base/system.h"
#include "formats/process/perf_data.h"
#include "walker/modules/identity.h"

namespace unspool {

class Sampler {
 public:
  // Each tick runs `program`, an eBPF program of type perf_event.
  Sampler(pid_t pid, uint64_t frequency, int program);

  // Returns when there are events to read, or after `milliseconds`.
  void wait(int milliseconds) const;

  // Mappings, forks, execs and exits, in order of time only within each CPU.
  void read(perf::EventSink sink);

 private:
  struct Buffer {
    Descriptor event;
    std::shared_ptr<perf_event_mmap_page> page;
  };

  perf_event_attr attr_{};
  std::vector<Buffer> buffers_;
};

// The clock of the events, and of the eBPF unwinder's stacks.
uint64_t monotonic_nanoseconds();
WallTime wall_time_of(uint64_t monotonic);

}  // namespace unspool
