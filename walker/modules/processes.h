// The address space of each process, as perf events change them.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "formats/process/perf_data.h"
#include "walker/modules/address_space.h"
#include "walker/modules/modules.h"

namespace unspool {

class Processes {
 public:
  // Turns the time of an event into the time of day, erring late.
  using Clock = std::function<WallTime(uint64_t)>;

  // The first two outlive this.
  Processes(Modules& modules, const perf::Description& description, Clock clock)
      : modules_(modules), description_(description), clock_(std::move(clock)) {}

  std::optional<WallTime> recording_began;

  // Valid until the process is forgotten.
  const AddressSpace& space(uint32_t pid) { return spaces_[pid]; }

  // Of a thread, or of the process that has its id; or empty.
  std::string_view name_of(uint32_t tid) const { return names_.lookup(tid); }

  // Whether apply() would change a process's code.
  bool is_changed_by(const perf::Event& event);
  // A mapping of code is of `module`, if the caller has found that already.
  void apply(const perf::Event& event, Module* module = nullptr);

  void forget(uint32_t pid) { spaces_.erase(pid); }
  void forget_name(uint32_t tid) { names_.erase(tid); }
  void free_unused_names();  // those from name_of() that no thread has any more

 private:
  void follow_names(const perf::Event& event);
  Module& module_of(const perf::Event& event, const Mapped& mapped);
  FoundFile find_vdso(const Arch& arch) const;
  Bytes recorded_id(std::string_view path) const;

  Modules& modules_;
  const perf::Description& description_;
  Clock clock_;
  std::unordered_map<uint32_t, AddressSpace> spaces_;
  llvm::DenseMap<uint64_t, std::string_view> names_;  // by thread
  std::set<std::string, std::less<>> distinct_names_;
};

}  // namespace unspool
