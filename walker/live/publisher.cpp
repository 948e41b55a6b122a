// A process is "changed" from an event that alters its code until the kernel has its new list of
// mappings. That list names tables, so those that are missing are compiled first, one at a time.
#include "walker/live/publisher.h"

namespace unspool {

void Publisher::apply(const perf::Event& event) {
  const auto* forked = std::get_if<perf::Forked>(&event.body);
  if (forked != nullptr && forked->parent == event.pid) {
    ++other_threads_[event.pid];
    if (changed_.contains(event.pid)) changed_[event.pid].insert(event.tid);
  }
  if (std::holds_alternative<perf::Exited>(event.body) && other_threads_[event.pid]-- == 0) {
    unwinder_.forget_process(event.pid);
    processes_.forget(event.pid);
    other_threads_.erase(event.pid);
    changed_.erase(event.pid);
  }
  if (!processes_.is_changed_by(event)) return;
  const uint64_t before = processes_.space(event.pid).file_version();
  processes_.apply(event);
  if (processes_.space(event.pid).file_version() != before) changed_[event.pid].insert(event.tid);
}

const Arch* Publisher::arch_of(const AddressSpace& space) {
  for (const Mapping& mapping : space.mappings()) {
    if (mapping.module->is_from_kernel()) continue;
    const auto [known, is_new] = archs_.try_emplace(mapping.module);
    for (const Arch* arch : is_new ? all_archs() : std::span<const Arch* const>()) {
      if (host_runs(*arch) && mapping.module->elf(*arch) != nullptr) known->second = arch;
    }
    if (known->second != nullptr) return known->second;
  }
  return nullptr;
}

std::optional<Publisher::NewTable> Publisher::missing_table(uint32_t pid) {
  const AddressSpace& space = processes_.space(pid);
  const Arch* arch = arch_of(space);
  for (const Mapping& mapping : space.mappings()) {
    if (arch != nullptr && !mapping.module->is_anonymous() && !offsets_.contains(mapping.module))
      return NewTable{mapping.module, arch};
  }
  return std::nullopt;
}

void Publisher::warn_once(const Error& error) {
  if (warned_.insert(error.what()).second) modules_.warn(error.what());
}

void Publisher::collect_table() {
  std::optional<uint32_t>& offset = offsets_[being_compiled_];
  const Sidecar* sidecar = compiling_.get();
  try {
    if (sidecar != nullptr) offset = unwinder_.add_table(*sidecar);
  } catch (const Error& error) {
    warn_once(error);
  }
}

std::vector<uwt_mapping> Publisher::mappings_for(const AddressSpace& space, const Arch& arch) {
  std::vector<uwt_mapping> all;
  for (const Mapping& mapping : space.mappings()) {
    Module& module = *mapping.module;
    const std::optional<uint32_t> offset = offsets_[&module];
    if (!offset || module.elf(arch) == nullptr) continue;
    const Sidecar& sidecar = module.table(arch)->sidecar(kKernelTracking);
    for_each_segment(mapping, *module.elf(arch), [&](Range range, uint64_t bias) {
      std::ranges::copy(mappings_of(sidecar, *offset, bias, range), std::back_inserter(all));
    });
  }
  return all;
}

void Publisher::publish(uint64_t time) {
  if (is_compiling() && compiling_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    collect_table();
  std::optional<NewTable> next;
  std::erase_if(changed_, [&](const auto& change) {
    const uint32_t pid = change.first;
    if (const std::optional<NewTable> missing = missing_table(pid)) {
      for (const pid_t tid : change.second) pauses_.hold(static_cast<pid_t>(pid), tid);
      next = missing;
      return false;
    }
    const AddressSpace& space = processes_.space(pid);
    try {
      if (const Arch* arch = arch_of(space))
        times_.resize(unwinder_.set_process(pid, *arch, mappings_for(space, *arch)) + 1, time);
    } catch (const Error& error) {
      warn_once(error);
    }
    return true;
  });
  pauses_.release_unless([&](pid_t pid) { return changed_.contains(pid); });

  if (!next || is_compiling()) return;
  being_compiled_ = next->module;
  archs_.try_emplace(next->module, next->arch);
  compiling_ = std::async(std::launch::async, [job = *next]() -> const Sidecar* {
    LazyTable* table = job.module->table(*job.arch);
    return table == nullptr ? nullptr : &table->sidecar(kKernelTracking);
  });
}

}  // namespace unspool
