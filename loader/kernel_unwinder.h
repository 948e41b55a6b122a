// Our eBPF unwinder in the running kernel, and the tables and processes that it knows.
#pragma once

#include "compiler/opcode.h"
#include "loader/deployment.h"
#include "loader/kernel_sampler.h"

namespace unspool {

// loader/c/maps.h, with exceptions. One thread may read samples while another changes tables and
// processes.
class KernelUnwinder : public KernelSampler {
 public:
  enum class Trigger : uint8_t { perf_event, request };

  KernelUnwinder(Trigger trigger, uint64_t arena_limit, const Outlet& outlet = {});

  // Returns the offset to give mappings_of(). Throws if there is no room, as do the next two.
  uint32_t add_table(const Sidecar& sidecar) { return add(sidecar.bytes()); }

  // Code that has one rule throughout, which is UWT_CONFIRMED.
  uwt_mapping mapping_with_rule(Range range, Lowered rule);

  // Says, or says anew, what a process has mapped, while it runs the program that has that `image`.
  void set_process(uint32_t pid, const Arch& arch, std::vector<uwt_mapping> mappings,
                   uint64_t image = 0);
  void start_generation(uint32_t pid, const Arch& arch);  // drops its cached rules
  void forget_process(uint32_t pid) { uwt_forget_process(maps(), pid); }

  // Those of a table that was added, to be changed before any process has it.
  std::span<uwt_opcode> opcodes_of(const Sidecar& sidecar, uint32_t offset) const {
    uint8_t* first = uwt_arena_bytes(maps()) + offset + sidecar.table().view.opcodes;
    return {reinterpret_cast<uwt_opcode*>(first), sidecar.opcodes().size()};
  }
  void remove_table(uint32_t offset) { uwt_remove_table(maps(), offset); }

  // What a stack of that generation was walked with, and the rule that it found there, or null.
  std::span<const uwt_mapping> list_of(uint32_t generation) const;
  const uwt_opcode* rule_at(std::span<const uwt_mapping> list, uint64_t address) const;
  const uwt_opcode* rule_in(const uwt_mapping& mapping, uint64_t address) const;

  // Reuses the room of what was removed or replaced before `time`. Every stack taken by then has to
  // be finished with.
  void reclaim(uint64_t time) { uwt_reclaim(maps(), time); }

 private:
  uint32_t add(Bytes table);

  std::map<std::string, uint32_t> lone_rules_;  // offsets, by their bytes
};

}  // namespace unspool
