// Our eBPF unwinder in the running kernel, and the tables and processes that it knows.
#pragma once

#include <chrono>
#include <deque>
#include <map>

#include "loader/deployment.h"
#include "loader/kernel_object.h"

namespace unspool {

class KernelUnwinder {
 public:
  enum class Trigger : uint8_t { perf_event, request };

  // `arena_limit` is the room for tables and lists of mappings. Throws if the kernel refuses.
  KernelUnwinder(Trigger trigger, uint64_t arena_limit);

  const LoadReport& report() const { return report_; }

  // Attach its program to perf events, or else run() it to sample the calling thread.
  const KernelObject& object() const { return object_; }

  // Returns the offset to give mappings_of().
  uint32_t add_table(const Sidecar& sidecar) { return arena_.add(sidecar.bytes()); }

  // Says, or says anew, what a process has mapped. Returns the generation that its stacks will
  // have.
  uint32_t set_process(uint32_t pid, const Arch& arch, std::vector<uwt_mapping> mappings);
  uint32_t start_generation(uint32_t pid);  // drops its cached rules
  void forget_process(uint32_t pid);

  // Visits the stacks that are waiting. Each is cut off after its last frame. Nothing signals them,
  // so call this on a timer.
  void drain(FunctionRef<void(const uwt_stack&)> visit);

  uint64_t lost_samples() const;

 private:
  using Clock = std::chrono::steady_clock;

  // Room in the arena for a list of mappings.
  struct Slot {
    uint32_t offset;
    size_t size;
    Clock::time_point retired_at;
  };

  uint32_t store_list(uint32_t pid, Bytes list);
  void retire_list(uint32_t pid);
  uint32_t publish(uint32_t pid, uwt_process process);

  KernelObject object_{unwinder_object_file().bytes};
  LoadReport report_;
  std::span<uint8_t> arena_bytes_;
  Arena arena_;
  std::map<uint32_t, Slot> lists_;              // by process
  std::map<size_t, std::deque<Slot>> retired_;  // by size
  std::span<const uint8_t> workspaces_;
  std::unique_ptr<FunctionRef<void(const uwt_stack&)>> visit_;
  std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> stacks_{nullptr, ring_buffer__free};
  uint32_t generation_ = 0;
};

}  // namespace unspool
