// The address space of each process, as perf events change them.
#pragma once

#include "formats/process/perf_data.h"
#include "walker/modules/address_space.h"
#include "walker/modules/modules.h"

namespace unspool {

class Processes {
 public:
  // Both outlive this.
  Processes(Modules& modules, const perf::Description& description)
      : modules_(modules), description_(description) {}

  // Valid until the process is forgotten.
  const AddressSpace& space(uint32_t pid) { return spaces_[pid]; }

  // Whether apply() would change a process's code.
  bool is_changed_by(const perf::Event& event);
  void apply(const perf::Event& event);
  void forget(uint32_t pid) { spaces_.erase(pid); }

 private:
  Module& module_of(uint32_t pid, Mapped mapped);
  File find_vdso(const Arch& arch, Bytes build_id) const;
  Bytes recorded_id(std::string_view path) const;

  Modules& modules_;
  const perf::Description& description_;
  std::unordered_map<uint32_t, AddressSpace> spaces_;
};

}  // namespace unspool
