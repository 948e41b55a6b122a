#include "loader/kernel_unwinder.h"

#include <bpf/bpf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace unspool {
namespace {

using Visit = FunctionRef<void(const uwt_stack&)>;

// A list that was replaced is not reused until every walk that could have read it is long over.
constexpr auto kRestingTime = std::chrono::milliseconds(200);

uwt_config config_for(uint64_t arena_limit) {
  constexpr ino_t kFirstPidNamespace = 0xeffffffc;
  struct stat own{};
  if (stat("/proc/self/ns/pid", &own) != 0 || own.st_ino == kFirstPidNamespace)
    return {arena_limit, 0, 0};
  // The kernel's own encoding of a device is not that of stat().
  return {arena_limit, uint64_t{major(own.st_dev)} << 20 | minor(own.st_dev), own.st_ino};
}

LoadReport configure_and_load(KernelObject& object, const char* program, uint64_t arena_limit) {
  if (arena_limit > kMaxArenaLimit) fail("an eBPF map cannot hold {} bytes of tables", arena_limit);
  const uwt_config config = config_for(arena_limit);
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

KernelUnwinder::KernelUnwinder(Trigger trigger, uint64_t arena_limit)
    : report_(configure_and_load(object_, trigger == Trigger::request ? "on_request" : "on_sample",
                                 arena_limit)),
      arena_bytes_(object_.share("arena")),
      arena_(arena_bytes_),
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
  if (arch.signs_return_addresses && !mappings.empty())
    process.pc_mask = uwt_mask_up_to(mappings.back().start + mappings.back().size - 1);
  process.mappings = store_list(pid, bytes_of(mappings));
  process.mapping_count = mappings.size();
  return publish(pid, process);
}

uint32_t KernelUnwinder::store_list(uint32_t pid, Bytes list) {
  Slot slot{0, std::bit_ceil(list.size()), {}};
  std::deque<Slot>& retired = retired_[slot.size];
  if (!retired.empty() && Clock::now() - retired.front().retired_at > kRestingTime) {
    slot.offset = retired.front().offset;
    retired.pop_front();
  } else {
    slot.offset = arena_.add(std::vector<uint8_t>(slot.size));
  }
  std::ranges::copy(list, arena_bytes_.begin() + slot.offset);
  retire_list(pid);
  lists_[pid] = slot;
  return slot.offset;
}

void KernelUnwinder::retire_list(uint32_t pid) {
  if (const auto old = lists_.extract(pid))
    retired_[old.mapped().size].push_back({old.mapped().offset, old.mapped().size, Clock::now()});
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
  retire_list(pid);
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
