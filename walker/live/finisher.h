// Finishes and names the stacks that the kernel has begun, as `unwind` does a recording's.
#pragma once

#include "loader/staged_unwinder.h"
#include "walker/live/live_modules.h"
#include "walker/live/outbox.h"
#include "walker/live/publisher.h"
#include "walker/live/record.h"
#include "walker/modules/kernel.h"
#include "walker/modules/processes.h"
#include "walker/walk/batch.h"

namespace unspool {

class Finisher {
 public:
  Finisher(StagedUnwinder& stages, Modules& modules, KernelNames& kernel, uint64_t period,
           RecordSink sink);

  // Returns how long to wait before the next, so that rereading a JIT's names stays cheap.
  std::chrono::nanoseconds play(std::span<const Round> rounds);
  void finish();

  // The names of the processes that have not ended.
  std::vector<std::string> running() const;

  const CopyCount& copies() const { return copies_; }
  bool was_refused() const { return !unsampled_.empty(); }

 private:
  struct Process {
    const Arch* arch = nullptr;           // once it has been sampled
    uint64_t image = 0;                   // once a stack of it has been copied
    std::optional<uint64_t> published{};  // the Publisher's version, unless its mappings are newer
    std::map<Range, uint64_t> reused{};   // where other code has taken the place of some, and when
  };

  // A sample of the batch, what its snapshots point into, and the best of their walks.
  struct Pending {
    const BegunStack* begun;
    std::string_view process_name;
    std::string_view thread_name;
    std::vector<WalkedFrame> walked{};
    std::vector<Memory::Region> regions{};
    Stack stack{};
    const Trail* trail = nullptr;
  };

  void find_unwinder();
  void apply(const Change& change);
  void note_reuse(const perf::Event& event, const Mapped& mapped, const Module& module);
  void end_program(uint32_t pid);
  const Arch& arch_of(uint32_t pid);
  void add_snapshots(Pending& pending, std::vector<Snapshot>& snapshots);
  bool walk_batch();
  void flush();
  void send(Pending& pending);
  void publish(uint32_t pid, Process& process);
  void publish_batch();
  void publish_all();
  void sweep(uint64_t time);

  const SampledEvent event_{"cpu-clock", true};
  const perf::Description description_;
  StagedUnwinder& stages_;
  KernelUnwinder* unwinder_ = nullptr;  // once it has loaded; so too `publisher_`
  Modules& modules_;
  KernelNames& kernel_;
  uint64_t period_;
  RecordSink sink_;
  std::optional<Publisher> publisher_;
  LastingPlaces places_;
  Outbox outbox_;
  LiveModules live_modules_;
  Processes spaces_;
  std::unordered_map<uint32_t, Process> processes_;

  BatchWalker walker_{nullptr};
  std::vector<Pending> batch_;
  std::vector<Frame> kernel_frames_;
  std::set<std::string> unsampled_;  // the names of programs at which the kernel stopped sampling
  std::string unwinder_problem_;
  bool has_lost_tables_ = false;  // that some process may still have in the kernel
  size_t freed_modules_ = 0;      // since places were last freed
  uint64_t last_sweep_ = 0;
  CopyCount copies_;
};

}  // namespace unspool
