#include "walker/kernel_unwinder.h"

#include <bpf/bpf.h>
#include <sys/utsname.h>

namespace unspool {
namespace {

using Visit = FunctionRef<void(const uwt_stack&)>;

LoadReport configure_and_load(KernelObject& object, const char* program, uint64_t arena_limit) {
  if (arena_limit > kMaxArenaLimit) fail("an eBPF map cannot hold {} bytes of tables", arena_limit);
  const uwt_config config{arena_limit};
  const int cpus = libbpf_num_possible_cpus();
  check_bpf(cpus, "count the CPUs");
  check_bpf(bpf_map__set_initial_value(object.map(".rodata"), &config, sizeof config),
            "configure the unwinder");
  bpf_map__set_value_size(object.map("arena"), arena_limit + UWT_ARENA_SLACK);
  bpf_map__set_max_entries(object.map("workspaces"), cpus);
  LoadReport report = object.load(program);
  if (!report.loaded) fail("the kernel refused the unwinder: {}", report.complaint);
  return report;
}

int deliver(void* visit, void* record, size_t /*size*/) {
  (*static_cast<Visit*>(visit))(*static_cast<const uwt_stack*>(record));
  return 0;
}

}  // namespace

const Arch& kernel_arch() {
  utsname names{};
  uname(&names);
  const Arch* arch = find_arch(names.machine);
  if (arch == nullptr) fail("the running kernel is for {}, which is not supported", names.machine);
  return *arch;
}

KernelUnwinder::KernelUnwinder(Trigger trigger, uint64_t arena_limit)
    : report_(configure_and_load(object_, trigger == Trigger::request ? "on_request" : "on_sample",
                                 arena_limit)),
      arena_(object_.share("arena")),
      workspaces_(object_.share("workspaces")),
      visit_(std::make_unique<Visit>()) {
  stacks_.reset(
      ring_buffer__new(bpf_map__fd(object_.map("stacks")), deliver, visit_.get(), nullptr));
  check_bpf(stacks_ ? 0 : -errno, "open the ring buffer");
}

uint32_t KernelUnwinder::set_process(uint32_t pid, const Arch& arch,
                                     std::vector<uwt_mapping> mappings) {
  if (mappings.size() > UWT_MAX_MAPPINGS) {
    fail("process {} has code in more than {} places", pid, +UWT_MAX_MAPPINGS);
  }
  std::ranges::sort(mappings, {}, &uwt_mapping::start);
  uwt_process process = process_record(arch, kernel_arch());
  process.mappings = arena_.add(bytes_of(mappings));
  process.mapping_count = mappings.size();
  return publish(pid, process);
}

uint32_t KernelUnwinder::start_generation(uint32_t pid) {
  uwt_process process{};
  check_bpf(bpf_map_lookup_elem(bpf_map__fd(object_.map("processes")), &pid, &process),
            "find a process in the unwinder");
  return publish(pid, process);
}

uint32_t KernelUnwinder::publish(uint32_t pid, uwt_process process) {
  process.generation = ++generation_;
  check_bpf(bpf_map_update_elem(bpf_map__fd(object_.map("processes")), &pid, &process, BPF_ANY),
            "add a process to the unwinder");
  return generation_;
}

void KernelUnwinder::forget_process(uint32_t pid) {
  bpf_map_delete_elem(bpf_map__fd(object_.map("processes")), &pid);
}

void KernelUnwinder::drain(Visit visit) {
  *visit_ = visit;
  check_bpf(ring_buffer__consume(stacks_.get()), "read the ring buffer");
}

uint64_t KernelUnwinder::lost_samples() const {
  uint64_t lost = 0;
  for (size_t offset = 0; offset < workspaces_.size(); offset += sizeof(uwt_workspace)) {
    lost += reinterpret_cast<const volatile uwt_workspace*>(&workspaces_[offset])->lost_samples;
  }
  return lost;
}

}  // namespace unspool
