// An object that includes runtime/bpf/sample.h, in the running kernel, and the stacks that it
// sends.
#pragma once

#include <map>

#include "base/parallel.h"
#include "loader/c/maps.h"
#include "loader/kernel_object.h"

namespace unspool {

// The clock of the stacks.
inline uint64_t monotonic_nanoseconds() { return uwt_now(); }

class KernelSampler {
 public:
  // The maps, by name, that another object needs for its stacks to arrive here too.
  using Outlet = std::map<std::string, Descriptor>;

  // `arena_limit` is the room for tables and lists of mappings. Throws if the kernel refuses.
  KernelSampler(Bytes object_file, const char* program, uint64_t arena_limit, const Outlet& outlet);

  const LoadReport& report() const { return report_; }

  // Attach its program to perf events, or else run() it to sample the calling thread.
  const KernelObject& object() const { return object_; }
  Outlet outlet() const;

  // Returns a time by which every sample that was begun has reached the ring buffers.
  uint64_t settle() const { return uwt_settle(maps()); }

  // Visits the stacks that are waiting, each with the kernel's frames.
  using StackVisitor = FunctionRef<void(const uwt_stack&, std::span<const uint64_t> kernel_pcs)>;
  void drain(StackVisitor visit = {});

  // Visits each uwt_handover and uwt_page.
  void drain_copies(FunctionRef<void(const uwt_copy&)> visit);

  // Of the two ring buffers. They are signalled only when there is some hurry, so use a timer too.
  int stacks_descriptor() const { return bpf_map__fd(object_.map("stacks")); }
  int copies_descriptor() const { return bpf_map__fd(object_.map("copies")); }

  uint64_t lost_samples() const { return uwt_lost_samples(maps()); }

 protected:
  uwt_maps* maps() const { return maps_.get(); }

 private:
  using RecordVisitor = FunctionRef<void(Bytes)>;

  // It is mapped when it is first read.
  class Ring {
   public:
    void drain(const bpf_map* map, RecordVisitor visit);

   private:
    std::unique_ptr<RecordVisitor> visit_ = std::make_unique<RecordVisitor>();
    std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring_{nullptr, ring_buffer__free};
  };

  KernelObject object_;
  std::unique_ptr<uwt_maps, decltype(&uwt_close_maps)> maps_{nullptr, uwt_close_maps};
  LoadReport report_{};
  Ring stacks_;
  Ring copies_;
};

}  // namespace unspool
