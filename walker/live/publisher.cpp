// The kernel begins with no tables. A module gets its plain one when a stack first goes through it.
// After that, wherever the host has stepped otherwise than the kernel would, that stretch of code
// is given a rule of its own:
//
//   a repaired function               the table of its repair
//   a callee of a frame that needs    the module's table that tracks every register
//     a register, such as rbx
//   a switch of stacks in Go, or      one row, at that one address
//     a frame with only a frame pointer
//   the root of a fiber, or a         a row that ends the stack
//     `_start` that is written in C
//   a managed frame                   no rule, so that the stack is handed over
//
// A process that is gone within milliseconds cannot be published in time. So the same rules are
// also listed by file, for strangers.
//
// Nothing rests on this being right or up to date: the host checks each of the kernel's steps.
#include "walker/live/publisher.h"

#include "base/carve.h"
#include "walker/live/kernel_rules.h"
#include "walker/live/mapped_files.h"
#include "walker/walk/retrace.h"

namespace unspool {
namespace {

constexpr uint64_t kFileRoom = uint64_t{1} << 32;  // among file addresses

Range range_of(const uwt_mapping& mapping) { return {mapping.start, mapping.start + mapping.size}; }

uwt_mapping part_of(uwt_mapping mapping, Range range) {
  mapping.start = range.begin;
  mapping.size = range.size();
  return mapping;
}

// The stretch around `address` in which every address has a row.
Range described_around(const Sidecar& sidecar, Address address) {
  Range run;
  sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t /*opcode*/) {
    if (range.begin == run.end) {
      run.end = range.end;
    } else if (!run.contains(address)) {
      run = range;
    }
  });
  return run;
}

}  // namespace

void Publisher::replace(Plan& plan, Range range, std::span<const uwt_mapping> mappings) {
  carve(plan.mappings, range, range_of, part_of);
  for (const uwt_mapping& mapping : mappings) plan.mappings[range_of(mapping).end] = mapping;
  ++version_;
}

const uwt_opcode* Publisher::rule_at(const Plan& plan, Address address) const {
  const auto next = plan.mappings.upper_bound(address);
  const uwt_opcode* rule =
      next == plan.mappings.end() ? nullptr : unwinder_.rule_in(next->second, address);
  return rule != nullptr && rule->command != UWT_NONE ? rule : nullptr;
}

void Publisher::use_table(Module& module, const Sidecar& sidecar, Range range) {
  Plan& plan = plans_[&module];
  auto placed = plan.tables.find(&sidecar.header());
  if (placed == plan.tables.end()) {
    placed = plan.tables.emplace(&sidecar.header(), unwinder_.add_table(sidecar)).first;
    adapt_table(unwinder_.opcodes_of(sidecar, placed->second), *module.binary(sidecar.arch()));
  }
  replace(plan, range, mappings_of(sidecar, placed->second, 0, range));
}

void Publisher::use_rule(const Arch& arch, const Site& site, const Lowered& rule) {
  Plan& plan = plan_of(*site.module, arch);
  const Range range{site.row_address, site.row_address + 1};
  const uwt_mapping mapping = unwinder_.mapping_with_rule(range, rule);
  if (rule_at(plan, range.begin) != unwinder_.rule_in(mapping, range.begin))
    replace(plan, range, {&mapping, 1});
}

Publisher::Plan& Publisher::plan_of(Module& module, const Arch& arch) {
  Plan& plan = plans_[&module];
  if (plan.tables.empty())
    use_table(module, module.table(arch)->sidecar(Tracking::frame_pointer), kEveryAddress);
  return plan;
}

void Publisher::learn_rule(const Arch& arch, const Site& site, const Rule& rule, bool finds_null) {
  Module& module = *site.module;
  Plan& plan = plan_of(module, arch);
  if (!rule.is_repaired() && !plan.tracks_all &&
      rule.table != &module.table(arch)->sidecar(Tracking::frame_pointer).table()) {
    use_table(module, module.table(arch)->sidecar(Tracking::all_registers), kEveryAddress);
    plan.tracks_all = true;
  }
  const uwt_opcode* known = rule_at(plan, site.row_address);
  const bool is_alike = known != nullptr && have_same_cfa(*known, *rule.opcode);
  const bool is_confirmed = is_alike && (known->flags & UWT_CONFIRMED) != 0;
  if (rule.is_repaired() && !is_confirmed) {
    const uwt_header* header = rule.table->header;
    const Sidecar repair(File{"", {reinterpret_cast<const uint8_t*>(header), header->size}, {}});
    use_table(module, repair, described_around(repair, site.row_address));
  } else if (!is_alike || (finds_null && !is_confirmed)) {
    use_rule(arch, site, rule_for(arch, raise(*rule.table, *rule.opcode)));
  }
}

void Publisher::learn(const Arch& arch, const Trail::Step& step, Method method, bool is_root) {
  const Site& site = *step.site;
  if (is_root && site.is_in_entry_function(arch) && step.rule.exists() &&
      step.rule.opcode->command != UWT_END)
    return use_rule(arch, site, outermost_rule(arch));
  if (step.rule.exists())
    return learn_rule(arch, site, step.rule, is_root && step.rule.opcode->command != UWT_END);
  Plan& plan = plan_of(*site.module, arch);
  if (site.trampoline != nullptr) return;
  std::optional<Lowered> rule;
  if (step.switch_offset) {
    // Without a frame of its own, the offset is its caller's. With one for another caller, the
    // kernel could find a return address that an earlier call has left.
    std::optional<int64_t>& offset =
        plan.switch_offsets.try_emplace(site.row_address, step.switch_offset).first->second;
    if (offset != step.switch_offset) offset.reset();
    rule = go_switch_rule(arch, *site.go, step.after_call, offset);
  } else if (method == Method::frame_pointer) {
    rule = frame_pointer_rule(arch);
  } else if (is_root && method != Method::runtime) {
    // Whether a thread's first instructions are its root depends on its registers.
    if (!step.after_call) return;
    rule = outermost_rule(arch);
  }
  if (rule) return use_rule(arch, site, *rule);
  if (rule_at(plan, site.row_address) != nullptr)
    replace(plan, {site.row_address, site.row_address + 1}, {});
}

void Publisher::add_tables(const Arch& arch, const Trail& trail) try {
  for (const Trail::Step& step : trail.steps) {
    if (step.site != nullptr && step.site->place.address) plan_of(*step.site->module, arch);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): without room, such stacks are copied
}

void Publisher::learn(const Stack& stack, const Trail& trail) try {
  const size_t count = std::min(trail.steps.size(), stack.frames.size());
  for (size_t index = 0; index < count; ++index) {
    const Trail::Step& step = trail.steps[index];
    if (step.site == nullptr || !step.site->place.address) continue;
    if (index < trail.retraced && !step.rule.exists()) continue;
    const bool is_root = index + 1 == count && stack.end == UWT_ROOT && trail.planted == nullptr;
    learn(*stack.arch, step, stack.frames[index].method, is_root);
  }
  if (trail.planted != nullptr && trail.planted->place.address)
    use_rule(*stack.arch, *trail.planted, outermost_rule(*stack.arch));
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): without room, such stacks are copied
}

void Publisher::place(const Mapping& mapping, const Arch& arch,
                      std::vector<uwt_mapping>& all) const {
  const auto plan = plans_.find(mapping.module);
  if (plan == plans_.end() || mapping.module->elf(arch) == nullptr) return;
  for_each_segment(mapping, *mapping.module->elf(arch), [&](Range shown, uint64_t bias) {
    const Range linked{shown.begin - bias, shown.end - bias};
    const std::map<Address, uwt_mapping>& planned = plan->second.mappings;
    for (auto each = planned.upper_bound(linked.begin);
         each != planned.end() && each->second.start < linked.end; ++each) {
      all.push_back(part_of(each->second, range_of(each->second).clipped_to(linked)));
      all.back().start += bias;
      all.back().span_start += bias;
    }
  });
}

void Publisher::publish(uint32_t pid, uint64_t image, const Arch& arch, const AddressSpace& space,
                        bool has_layout) try {
  const std::optional<Lowered> generated = has_layout ? std::nullopt : frame_pointer_rule(arch);
  std::vector<uwt_mapping> all;
  const Mapping* previous = nullptr;
  for (const Mapping& mapping : space.mappings()) {
    const Mapping* before = std::exchange(previous, &mapping);
    if (mapping.module->is_anonymous() && generated) {
      if (before != nullptr && before->module->is_anonymous() &&
          before->range.end == mapping.range.begin) {
        all.back().size += mapping.range.size();
      } else {
        all.push_back(unwinder_.mapping_with_rule(mapping.range, *generated));
      }
    }
    place(mapping, arch, all);
  }
  all.resize(std::min<size_t>(all.size(), UWT_MAX_MAPPINGS));
  unwinder_.set_process(pid, arch, std::move(all), image);
} catch (const Error&) {
  unwinder_.forget_process(pid);  // without room, its stacks are copied
}

// A file that is overwritten keeps its inode, so only the system's own are known by theirs.
void Publisher::learn_file(const AddressSpace& space, uint64_t pc, uint64_t file_address) {
  const Mapping* mapping = space.find(pc);
  if (file_address == 0 || mapping == nullptr || !is_of_system(mapping->module->path())) return;
  const uint64_t origin = file_address - (pc - mapping->origin);
  const auto plan = plans_.find(mapping->module);
  if (origin % kFileRoom != 0 || plan == plans_.end() ||
      std::ranges::count(plan->second.origins, origin) > 0)
    return;
  for (auto& [module, other] : plans_) std::erase(other.origins, origin);
  plan->second.origins.push_back(origin);
  strangers_version_.reset();
}

void Publisher::publish_strangers() try {
  if (std::exchange(strangers_version_, version_) == version_) return;
  const Arch& arch = kernel_arch();
  std::vector<uwt_mapping> all;
  for (const auto& [module, plan] : plans_) {
    for (const uint64_t origin : plan.origins)
      place({{origin, origin + kFileRoom - 1}, origin, module}, arch, all);
  }
  all.resize(std::min<size_t>(all.size(), UWT_MAX_MAPPINGS));
  unwinder_.set_process(UWT_STRANGERS, arch, std::move(all));
} catch (const Error&) {
  unwinder_.forget_process(UWT_STRANGERS);
}

const uwt_opcode* Publisher::rule_for_stranger(std::span<const uwt_mapping> list,
                                               const AddressSpace& space, uint64_t address) const {
  const Mapping* mapping = space.find(address);
  const auto plan = plans_.find(mapping != nullptr ? mapping->module : nullptr);
  if (plan == plans_.end()) return nullptr;
  for (const uint64_t origin : plan->second.origins) {
    if (const uwt_opcode* rule = unwinder_.rule_at(list, origin + (address - mapping->origin)))
      return rule;
  }
  return nullptr;
}

void Publisher::find_rules(uint32_t generation, const AddressSpace& space,
                           std::span<WalkedFrame> frames) {
  const std::span<const uwt_mapping> list = unwinder_.list_of(generation);
  const bool is_stranger = !list.empty() && list[0].start >= UWT_FIRST_FILE_ADDRESS;
  bool after_call = false;
  for (auto& [pc, rule] : frames) {
    const uint64_t address = pc - (after_call ? 1 : 0);
    Found& found = found_rules_[(address ^ address / kFoundRules) % kFoundRules];
    if (is_stranger) {
      rule = rule_for_stranger(list, space, address);
    } else {
      if (found.address != address || found.generation != generation)
        found = {address, generation, unwinder_.rule_at(list, address)};
      rule = found.rule;
    }
    after_call = rule == nullptr || rule->command != UWT_SIGNAL;
  }
}

bool Publisher::forget(Module& module) {
  const auto plan = plans_.extract(&module);
  if (!plan) return false;
  for (const auto& [table, offset] : plan.mapped().tables) unwinder_.remove_table(offset);
  ++version_;
  return true;
}

}  // namespace unspool
