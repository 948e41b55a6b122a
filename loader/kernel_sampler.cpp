#include "loader/kernel_sampler.h"

#include <fcntl.h>

namespace unspool {
namespace {

// The ring buffers grow on a large machine.
constexpr uint32_t kStacksPerCpu = 256 << 10;
constexpr uint32_t kCopiesPerCpu = 1 << 20;
constexpr uint32_t kLargestRing = 128 << 20;

void size_ring(bpf_map* ring, uint32_t share) {
  const uint32_t wanted = std::bit_ceil<uint32_t>(libbpf_num_possible_cpus() * share);
  bpf_map__set_max_entries(ring, std::clamp(wanted, bpf_map__max_entries(ring), kLargestRing));
}

}  // namespace

KernelSampler::KernelSampler(Bytes object_file, const char* program, uint64_t arena_limit,
                             const Outlet& outlet)
    : object_(object_file) {
  if (arena_limit > UWT_MAX_ARENA_LIMIT)
    fail("an eBPF map cannot hold {} bytes of tables", arena_limit);
  maps_.reset(uwt_open_maps(object_.get(), arena_limit));
  check_bpf(maps_ ? 0 : -errno, "configure the unwinder");
  size_ring(object_.map("stacks"), kStacksPerCpu);
  size_ring(object_.map("copies"), kCopiesPerCpu);
  for (const auto& [name, map] : outlet)
    check_bpf(bpf_map__reuse_fd(object_.map(name.c_str()), map.get()), "share an eBPF map");
  report_ = object_.load(program);
  if (!report_.loaded) fail("the kernel refused the unwinder: {}", report_.complaint);
  check_bpf(uwt_share_maps(maps()), "map the unwinder's tables into memory");
}

KernelSampler::Outlet KernelSampler::outlet() const {
  Outlet outlet;
  for (const char* name : {"stacks", "copies", "workspaces"}) {
    const int copy = fcntl(bpf_map__fd(object_.map(name)), F_DUPFD_CLOEXEC, 0);
    check_system_call(copy, "share an eBPF map");
    outlet.emplace(name, copy);
  }
  return outlet;
}

void KernelSampler::Ring::drain(const bpf_map* map, RecordVisitor visit) {
  const auto deliver = [](void* visitor, void* record, size_t size) {
    (*static_cast<RecordVisitor*>(visitor))({static_cast<const uint8_t*>(record), size});
    return 0;
  };
  if (!ring_) ring_.reset(ring_buffer__new(bpf_map__fd(map), deliver, visit_.get(), nullptr));
  check_bpf(ring_ ? 0 : -errno, "open a ring buffer");
  *visit_ = visit;
  check_bpf(ring_buffer__consume(ring_.get()), "read a ring buffer");
}

void KernelSampler::drain(StackVisitor visit) {
  stacks_.drain(object_.map("stacks"), [&](Bytes record) {
    const auto& stack = *reinterpret_cast<const uwt_stack*>(record.data());
    const size_t count = (record.size() - offsetof(uwt_stack, pcs)) / sizeof(uint64_t);
    if (visit) visit(stack, std::span(&stack.pcs[0], count).subspan(stack.depth));
  });
}

void KernelSampler::drain_copies(FunctionRef<void(const uwt_copy&)> visit) {
  copies_.drain(object_.map("copies"),
                [&](Bytes record) { visit(*reinterpret_cast<const uwt_copy*>(record.data())); });
}

}  // namespace unspool
