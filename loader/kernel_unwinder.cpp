#include "loader/kernel_unwinder.h"

namespace unspool {
namespace {

// Returns what is not an error.
int check_room(int result, std::string_view action) {
  if (result == -ENOSPC) fail("the eBPF map for tables is full");
  check_bpf(result, action);
  return result;
}

}  // namespace

KernelUnwinder::KernelUnwinder(Trigger trigger, uint64_t arena_limit, const Outlet& outlet)
    : KernelSampler(unwinder_object_file().bytes,
                    trigger == Trigger::request ? "on_request" : "on_sample", arena_limit, outlet) {
}

uint32_t KernelUnwinder::add(Bytes table) {
  return check_room(uwt_add_table(maps(), table.data(), table.size()), "add a table");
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
  check_room(uwt_set_process(maps(), pid, program, mappings.data(), mappings.size()),
             "add a process to the unwinder");
}

void KernelUnwinder::start_generation(uint32_t pid, const Arch& arch) {
  const std::span<const uwt_mapping> list = list_of(uwt_generation_of(maps(), pid));
  forget_process(pid);
  set_process(pid, arch, {list.begin(), list.end()});
}

std::span<const uwt_mapping> KernelUnwinder::list_of(uint32_t generation) const {
  size_t count = 0;
  const uwt_mapping* first = uwt_mappings_of(maps(), generation, &count);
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
    uwt_find_opcode({uwt_arena_bytes(maps()), kMaxArenaLimit}, &mapping.view,
                    address - mapping.span_start, &rule);
  return rule;
}

}  // namespace unspool
