#include "loader/kernel_unwinder.h"

#include <bpf/bpf.h>

namespace unspool {
namespace {

// The ring buffers grow on a large machine.
constexpr uint32_t kStacksPerCpu = 256 << 10;
constexpr uint32_t kCopiesPerCpu = 1 << 20;
constexpr uint32_t kLargestRing = 128 << 20;

uwt_maps* open_maps(const KernelObject& object, uint64_t arena_limit) {
  if (arena_limit > kMaxArenaLimit) fail("an eBPF map cannot hold {} bytes of tables", arena_limit);
  uwt_maps* maps = uwt_open_maps(object.get(), arena_limit);
  check_bpf(maps != nullptr ? 0 : -errno, "configure the unwinder");
  return maps;
}

LoadReport load(KernelObject& object, const char* program, uwt_maps* maps) {
  const int cpus = libbpf_num_possible_cpus();
  for (const auto& [name, share] :
       {std::pair("stacks", kStacksPerCpu), {"copies", kCopiesPerCpu}}) {
    bpf_map* ring = object.map(name);
    bpf_map__set_max_entries(ring, std::clamp(std::bit_ceil<uint32_t>(cpus * share),
                                              bpf_map__max_entries(ring), kLargestRing));
  }
  LoadReport report = object.load(program);
  if (!report.loaded) fail("the kernel refused the unwinder: {}", report.complaint);
  check_bpf(uwt_share_maps(maps), "map the unwinder's tables into memory");
  return report;
}

// Returns what is not an error.
int check_room(int result, std::string_view action) {
  if (result == -ENOSPC) fail("the eBPF map for tables is full");
  check_bpf(result, action);
  return result;
}

}  // namespace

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
    : maps_(open_maps(object_, arena_limit), uwt_close_maps),
      report_(load(object_, trigger == Trigger::request ? "on_request" : "on_sample", maps_.get())),
      stacks_(object_.map("stacks")),
      copies_(object_.map("copies")) {}

uint32_t KernelUnwinder::add(Bytes table) {
  return check_room(uwt_add_table(maps_.get(), table.data(), table.size()), "add a table");
}

// The least of tables: one page with no entries, so that a search ends at id 0 without moving.
uwt_mapping KernelUnwinder::mapping_with_rule(Range range, Lowered rule) {
  rule.opcode.flags |= UWT_CONFIRMED;
  std::string table(sizeof(uint64_t), '\0');
  table += as_text(bytes_of(rule.words()));
  auto known = lone_rules_.find(table);
  if (known == lone_rules_.end()) known = lone_rules_.emplace(table, add(bytes_of(table))).first;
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
  const uwt_program program{arch.elf_machine, arch.word_size, image};
  check_room(uwt_set_process(maps_.get(), pid, program, mappings.data(), mappings.size()),
             "add a process to the unwinder");
}

void KernelUnwinder::start_generation(uint32_t pid, const Arch& arch) {
  const std::span<const uwt_mapping> list = list_of(uwt_generation_of(maps_.get(), pid));
  forget_process(pid);
  set_process(pid, arch, {list.begin(), list.end()});
}

std::span<const uwt_mapping> KernelUnwinder::list_of(uint32_t generation) const {
  size_t count = 0;
  const uwt_mapping* first = uwt_mappings_of(maps_.get(), generation, &count);
  return {first, count};
}

const uwt_opcode* KernelUnwinder::rule_at(std::span<const uwt_mapping> list,
                                          uint64_t address) const {
  const auto next = std::ranges::upper_bound(list, address, {}, &uwt_mapping::start);
  return next == list.begin() ? nullptr : rule_in(next[-1], address);
}

const uwt_opcode* KernelUnwinder::rule_in(const uwt_mapping& mapping, uint64_t address) const {
  const uwt_opcode* rule = nullptr;
  if (address - mapping.start < mapping.size)
    uwt_find_opcode({uwt_arena_bytes(maps_.get()), kMaxArenaLimit}, &mapping.view,
                    address - mapping.span_start, &rule);
  return rule;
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

}  // namespace unspool
