// Keeps the eBPF unwinder told of what each sampled process has mapped.
#pragma once

#include <future>
#include <set>

#include "loader/kernel_unwinder.h"
#include "walker/live/command.h"
#include "walker/live/sampler.h"
#include "walker/modules/processes.h"

namespace unspool {

// The kernel cannot walk a stack again when it finds that it needs another register.
constexpr Tracking kKernelTracking = Tracking::all_registers;

class Publisher {
 public:
  Publisher(KernelUnwinder& unwinder, Modules& modules, const perf::Description& description)
      : unwinder_(unwinder), modules_(modules), processes_(modules, description, wall_time_of) {}

  void apply(const perf::Event& event);

  // `time` is that up to which events have been applied. A process that needs a new table is held
  // still while another thread compiles it, since its samples would be short.
  void publish(uint64_t time);

  // While it is, no module may be looked into.
  bool is_compiling() const { return compiling_.valid(); }
  bool is_idle() const { return changed_.empty() && pauses_.empty() && !is_compiling(); }

  // For a stack of this generation, the unwinder knew of the mappings made up to this time.
  uint64_t time_of(uint32_t generation) const { return times_.at(generation); }

  // That of its first binary, or null.
  const Arch* arch_of(const AddressSpace& space);

 private:
  struct NewTable {
    Module* module;
    const Arch* arch;
  };

  std::optional<NewTable> missing_table(uint32_t pid);
  void collect_table();
  std::vector<uwt_mapping> mappings_for(const AddressSpace& space, const Arch& arch);
  void warn_once(const Error& error);

  KernelUnwinder& unwinder_;
  Modules& modules_;
  Processes processes_;
  std::unordered_map<uint32_t, unsigned> other_threads_;  // by process
  std::map<uint32_t, std::set<uint32_t>> changed_;  // the threads that changed each, or are new
  Pauses pauses_;
  std::map<const Module*, std::optional<uint32_t>> offsets_;  // in the arena, if it has a table
  std::map<const Module*, const Arch*> archs_;
  std::set<std::string> warned_;
  std::vector<uint64_t> times_{0};
  Module* being_compiled_ = nullptr;
  std::future<const Sidecar*> compiling_;
};

}  // namespace unspool
