// Our eBPF unwinder in the running kernel, and the tables and processes that it knows.
#pragma once

#include <deque>

#include "compiler/opcode.h"
#include "loader/deployment.h"
#include "loader/kernel_object.h"

namespace unspool {

// The clock of the unwinder's stacks.
uint64_t monotonic_nanoseconds();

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
  uint32_t add_table(const Sidecar& sidecar) { return arena_.add(sidecar.bytes()); }

  // Code that has one rule throughout, which is UWT_CONFIRMED.
  uwt_mapping mapping_with_rule(Range range, Lowered rule);

  // Says, or says anew, what a process has mapped, while it runs the program that has that `image`.
  void set_process(uint32_t pid, const Arch& arch, std::vector<uwt_mapping> mappings,
                   uint64_t image = 0);
  void start_generation(uint32_t pid);  // drops its cached rules
  void forget_process(uint32_t pid);

  // Those of a table that was added, to be changed before any process has it.
  std::span<uwt_opcode> opcodes_of(const Sidecar& sidecar, uint32_t offset) const {
    return arena_.array_at<uwt_opcode>(offset + sidecar.table().view.opcodes,
                                       sidecar.opcodes().size());
  }
  void remove_table(uint32_t offset);  // that no process has any more

  // The rule that a stack of that generation found at `address`, or null.
  const uwt_opcode* rule_at(uint32_t generation, uint64_t address) const;
  const uwt_opcode* rule_in(const uwt_mapping& mapping, uint64_t address) const;

  // Reuses the room of what was removed or replaced before `time`. Every stack taken by then has to
  // be finished with.
  void reclaim(uint64_t time);

  // Returns a time by which every sample that was begun has reached the ring buffers.
  uint64_t settle() const;

  // Visits the stacks that are waiting, each with the kernel's frames.
  using StackVisitor = FunctionRef<void(const uwt_stack&, std::span<const uint64_t> kernel_pcs)>;
  void drain(StackVisitor visit = {});

  // Visits each uwt_handover and uwt_page.
  void drain_copies(FunctionRef<void(const uwt_copy&)> visit);

  // Of the two ring buffers. They are signalled only when there is some hurry, so use a timer too.
  int stacks_descriptor() const { return bpf_map__fd(object_.map("stacks")); }
  int copies_descriptor() const { return bpf_map__fd(object_.map("copies")); }

  uint64_t lost_samples() const;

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

  // A table, or the list of mappings of a generation.
  struct Withdrawn {
    uint64_t time;
    uint32_t offset;
    uint32_t generation = 0;
  };

  std::span<const uwt_mapping> list_of(uint32_t generation) const;
  void withdraw_list(uint32_t pid);
  void publish(uint32_t pid, uwt_process process, std::span<const uwt_mapping> mappings);

  KernelObject object_{unwinder_object_file().bytes};
  LoadReport report_;
  Arena arena_;
  std::span<const uwt_workspace> workspaces_;  // the kernel writes these, so read them as volatile
  Ring stacks_;
  Ring copies_;
  std::unordered_map<uint32_t, uwt_process> processes_;
  std::unordered_map<uint32_t, std::span<const uwt_mapping>> lists_;  // by generation
  std::map<std::string, uint32_t> lone_rules_;                        // offsets, by their bytes
  std::deque<Withdrawn> withdrawn_;
  uint32_t generation_ = 0;
};

}  // namespace unspool
