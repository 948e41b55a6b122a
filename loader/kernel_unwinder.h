// Our eBPF unwinder in the running kernel, and the tables and processes that it knows.
#pragma once

#include <map>

#include "compiler/opcode.h"
#include "loader/deployment.h"
#include "loader/kernel_object.h"

namespace unspool {

// The clock of the unwinder's stacks.
inline uint64_t monotonic_nanoseconds() { return uwt_now(); }

// loader/c/maps.h with exceptions, and the ring buffers of runtime/bpf/unwinder.bpf.c.
// One thread may read samples while another changes tables and processes.
class KernelUnwinder {
 public:
  enum class Trigger : uint8_t { perf_event, request };

  // `arena_limit` is the room for tables and lists of mappings. Throws if the kernel refuses.
  KernelUnwinder(Trigger trigger, uint64_t arena_limit);

  const LoadReport& report() const { return report_; }

  // Attach its program to perf events, or else run() it to sample the calling thread.
  const KernelObject& object() const { return object_; }

  // Returns the offset to give mappings_of(). Throws if there is no room, as do the next two.
  uint32_t add_table(const Sidecar& sidecar) { return add(sidecar.bytes()); }

  // Code that has one rule throughout, which is UWT_CONFIRMED.
  uwt_mapping mapping_with_rule(Range range, Lowered rule);

  // Says, or says anew, what a process has mapped, while it runs the program that has that `image`.
  void set_process(uint32_t pid, const Arch& arch, std::vector<uwt_mapping> mappings,
                   uint64_t image = 0);
  void start_generation(uint32_t pid, const Arch& arch);  // drops its cached rules
  void forget_process(uint32_t pid) { uwt_forget_process(maps_.get(), pid); }

  // Those of a table that was added, to be changed before any process has it.
  std::span<uwt_opcode> opcodes_of(const Sidecar& sidecar, uint32_t offset) const {
    uint8_t* first = uwt_arena_bytes(maps_.get()) + offset + sidecar.table().view.opcodes;
    return {reinterpret_cast<uwt_opcode*>(first), sidecar.opcodes().size()};
  }
  void remove_table(uint32_t offset) { uwt_remove_table(maps_.get(), offset); }

  // What a stack of that generation was walked with, and the rule that it found there, or null.
  std::span<const uwt_mapping> list_of(uint32_t generation) const;
  const uwt_opcode* rule_at(std::span<const uwt_mapping> list, uint64_t address) const;
  const uwt_opcode* rule_in(const uwt_mapping& mapping, uint64_t address) const;

  // Reuses the room of what was removed or replaced before `time`. Every stack taken by then has to
  // be finished with.
  void reclaim(uint64_t time) { uwt_reclaim(maps_.get(), time); }

  // Returns a time by which every sample that was begun has reached the ring buffers.
  uint64_t settle() const { return uwt_settle(maps_.get()); }

  // Visits the stacks that are waiting, each with the kernel's frames.
  using StackVisitor = FunctionRef<void(const uwt_stack&, std::span<const uint64_t> kernel_pcs)>;
  void drain(StackVisitor visit = {});

  // Visits each uwt_handover and uwt_page.
  void drain_copies(FunctionRef<void(const uwt_copy&)> visit);

  // Of the two ring buffers. They are signalled only when there is some hurry, so use a timer too.
  int stacks_descriptor() const { return bpf_map__fd(object_.map("stacks")); }
  int copies_descriptor() const { return bpf_map__fd(object_.map("copies")); }

  uint64_t lost_samples() const { return uwt_lost_samples(maps_.get()); }

 private:
  using RecordVisitor = FunctionRef<void(Bytes)>;

  class Ring {
   public:
    explicit Ring(const bpf_map* map);
    void drain(RecordVisitor visit);

   private:
    std::unique_ptr<RecordVisitor> visit_ = std::make_unique<RecordVisitor>();
    std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring_{nullptr, ring_buffer__free};
  };

  uint32_t add(Bytes table);

  KernelObject object_{unwinder_object_file().bytes};
  std::unique_ptr<uwt_maps, decltype(&uwt_close_maps)> maps_;
  LoadReport report_;
  Ring stacks_;
  Ring copies_;
  std::map<std::string, uint32_t> lone_rules_;  // offsets, by their bytes
};

}  // namespace unspool
