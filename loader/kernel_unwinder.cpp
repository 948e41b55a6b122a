#include "loader/kernel_unwinder.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace unspool {
namespace {

// The ring buffers grow on a large machine.
constexpr uint32_t kStacksPerCpu = 256 << 10;
constexpr uint32_t kCopiesPerCpu = 1 << 20;
constexpr uint32_t kLargestRing = 128 << 20;

uwt_config config_for(uint64_t arena_limit) {
  constexpr ino_t kFirstPidNamespace = 0xeffffffc;
  struct stat own{};
  const bool is_nested = stat("/proc/self/ns/pid", &own) == 0 && own.st_ino != kFirstPidNamespace;
  return {arena_limit, 0, is_nested ? own.st_ino : 0, process_record(kernel_arch(), kernel_arch())};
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
  for (const auto& [name, share] :
       {std::pair("stacks", kStacksPerCpu), {"copies", kCopiesPerCpu}}) {
    bpf_map* ring = object.map(name);
    bpf_map__set_max_entries(ring, std::clamp(std::bit_ceil<uint32_t>(cpus * share),
                                              bpf_map__max_entries(ring), kLargestRing));
  }
  LoadReport report = object.load(program);
  if (!report.loaded) fail("the kernel refused the unwinder: {}", report.complaint);
  return report;
}

std::span<const uwt_workspace> as_workspaces(Bytes bytes) {
  return {reinterpret_cast<const uwt_workspace*>(bytes.data()),
          bytes.size() / sizeof(uwt_workspace)};
}

}  // namespace

uint64_t monotonic_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

KernelUnwinder::Ring::Ring(const bpf_map* map) {
  const auto deliver = [](void* visit, void* record, size_t size) {
    (*static_cast<RecordVisitor*>(visit))({static_cast<const uint8_t*>(record), size});
    return 0;
  };
  ring_.reset(ring_buffer__new(bpf_map__fd(map), deliver, visit_.get(), nullptr));
  check_bpf(ring_ ? 0 : -errno, "open a ring buffer");
}

void KernelUnwinder::Ring::drain(RecordVisitor visit) {
  *visit_ = visit;
  check_bpf(ring_buffer__consume(ring_.get()), "read a ring buffer");
}

KernelUnwinder::KernelUnwinder(Trigger trigger, uint64_t arena_limit)
    : report_(configure_and_load(object_, trigger == Trigger::request ? "on_request" : "on_sample",
                                 arena_limit)),
      arena_(object_.share("arena")),
      workspaces_(as_workspaces(object_.share("workspaces"))),
      stacks_(object_.map("stacks")),
      copies_(object_.map("copies")) {}

// The least of tables: one page with no entries, so that a search ends at id 0 without moving.
uwt_mapping KernelUnwinder::mapping_with_rule(Range range, Lowered rule) {
  rule.opcode.flags |= UWT_CONFIRMED;
  std::string table(sizeof(uint64_t), '\0');
  table += as_text(bytes_of(rule.words()));
  auto known = lone_rules_.find(table);
  if (known == lone_rules_.end())
    known = lone_rules_.emplace(table, arena_.add(bytes_of(table))).first;
  uwt_view view{};
  view.pages = view.keys = view.tails = known->second;
  view.opcodes = known->second + sizeof(uint64_t);
  view.moves = view.opcodes + sizeof(uwt_opcode);
  view.opcode_count = 1;
  view.page_bits = 63;
  return {range.begin, range.size(), range.begin, view};
}

void KernelUnwinder::set_process(uint32_t pid, const Arch& arch, std::vector<uwt_mapping> mappings,
                                 uint64_t image) {
  if (mappings.size() > UWT_MAX_MAPPINGS) {
    fail("process {} has code in more than {} places", pid, +UWT_MAX_MAPPINGS);
  }
  std::ranges::sort(mappings, {}, &uwt_mapping::start);
  const auto old = processes_.find(pid);
  if (old != processes_.end() && old->second.image == image &&
      as_text(bytes_of(list_of(old->second.generation))) == as_text(bytes_of(mappings)))
    return;
  uwt_process process = process_record(arch, kernel_arch());
  process.image = image;
  if (arch.signs_return_addresses && !mappings.empty())
    process.pc_mask = uwt_mask_up_to(mappings.back().start + mappings.back().size - 1);
  publish(pid, process, mappings);
}

void KernelUnwinder::start_generation(uint32_t pid) {
  publish(pid, processes_.at(pid), list_of(processes_.at(pid).generation));
}

void KernelUnwinder::publish(uint32_t pid, uwt_process process,
                             std::span<const uwt_mapping> mappings) {
  if (++generation_ == 0) ++generation_;
  process.generation = generation_;
  process.mappings = arena_.add(bytes_of(mappings));
  process.mapping_count = mappings.size();
  const int result =
      bpf_map_update_elem(bpf_map__fd(object_.map("processes")), &pid, &process, BPF_ANY);
  if (result < 0) arena_.remove(process.mappings);
  check_bpf(result, "add a process to the unwinder");
  withdraw_list(pid);
  processes_[pid] = process;
  lists_[generation_] = arena_.array_at<const uwt_mapping>(process.mappings, mappings.size());
}

void KernelUnwinder::forget_process(uint32_t pid) {
  if (!processes_.contains(pid)) return;
  bpf_map_delete_elem(bpf_map__fd(object_.map("processes")), &pid);
  withdraw_list(pid);
}

void KernelUnwinder::withdraw_list(uint32_t pid) {
  if (const auto old = processes_.extract(pid))
    withdrawn_.push_back({monotonic_nanoseconds(), old.mapped().mappings, old.mapped().generation});
}

void KernelUnwinder::remove_table(uint32_t offset) {
  withdrawn_.push_back({monotonic_nanoseconds(), offset});
}

void KernelUnwinder::reclaim(uint64_t time) {
  for (; !withdrawn_.empty() && withdrawn_.front().time < time; withdrawn_.pop_front()) {
    arena_.remove(withdrawn_.front().offset);
    lists_.erase(withdrawn_.front().generation);
  }
}

std::span<const uwt_mapping> KernelUnwinder::list_of(uint32_t generation) const {
  const auto found = lists_.find(generation);
  return found == lists_.end() ? std::span<const uwt_mapping>() : found->second;
}

const uwt_opcode* KernelUnwinder::rule_at(uint32_t generation, uint64_t address) const {
  const std::span<const uwt_mapping> list = list_of(generation);
  const auto next = std::ranges::upper_bound(list, address, {}, &uwt_mapping::start);
  return next == list.begin() ? nullptr : rule_in(next[-1], address);
}

const uwt_opcode* KernelUnwinder::rule_in(const uwt_mapping& mapping, uint64_t address) const {
  const uwt_opcode* rule = nullptr;
  if (address - mapping.start < mapping.size)
    uwt_find_opcode(arena_.view(), &mapping.view, address - mapping.span_start, &rule);
  return rule;
}

// The first round waits for the samples that had begun. A ring buffer is read only as far as its
// first unfinished record, so the second waits for any that got in ahead of those.
uint64_t KernelUnwinder::settle() const {
  constexpr uint64_t kLongestStoreDelay = 5000;  // before another CPU sees that a sample has begun
  const uint64_t time = monotonic_nanoseconds() - kLongestStoreDelay;
  for (int round = 0; round < 2; ++round) {
    for (const volatile uwt_workspace& work : workspaces_) {
      for (const uint64_t turns = work.turns; turns % 2 != 0 && work.turns == turns;)
        std::this_thread::yield();
    }
    std::atomic_thread_fence(std::memory_order_acquire);
  }
  return time;
}

void KernelUnwinder::drain(StackVisitor visit) {
  stacks_.drain([&](Bytes record) {
    const auto& stack = *reinterpret_cast<const uwt_stack*>(record.data());
    const size_t count = (record.size() - offsetof(uwt_stack, pcs)) / sizeof(uint64_t);
    if (visit) visit(stack, std::span(&stack.pcs[0], count).subspan(stack.depth));
  });
}

void KernelUnwinder::drain_copies(FunctionRef<void(const uwt_copy&)> visit) {
  copies_.drain([&](Bytes record) { visit(*reinterpret_cast<const uwt_copy*>(record.data())); });
}

uint64_t KernelUnwinder::lost_samples() const {
  uint64_t lost = 0;
  for (const volatile uwt_workspace& work : workspaces_) lost += work.lost_samples;
  return lost;
}

}  // namespace unspool
