#include "walker/modules/processes.h"

#include "arch/host.h"
#include "formats/process/jit_dump.h"
#include "walker/modules/vdso.h"

namespace unspool {
namespace {

// perf has a clock of its own, unless told otherwise with -k.
bool has_monotonic_times(const perf::Description& description) {
  return std::ranges::all_of(description.kinds, [](const perf::EventKind& kind) {
    return kind.attr.use_clockid != 0 && kind.attr.clockid == CLOCK_MONOTONIC;
  });
}

}  // namespace

bool Processes::is_changed_by(const perf::Event& event) {
  if (const auto* mapped = std::get_if<Mapped>(&event.body))
    return mapped->executable || space(event.pid).overlaps(mapped->range);
  if (const auto* forked = std::get_if<perf::Forked>(&event.body))
    return forked->inherits && forked->parent != event.pid;
  const auto* named = std::get_if<perf::Named>(&event.body);
  return named != nullptr && named->by_exec;
}

void Processes::follow_names(const perf::Event& event) {
  if (const auto* named = std::get_if<perf::Named>(&event.body))
    names_[event.tid] = *distinct_names_.emplace(named->name).first;
  if (const auto* forked = std::get_if<perf::Forked>(&event.body)) {
    const std::string_view inherited = name_of(forked->parent_thread);
    if (!inherited.empty()) names_[event.tid] = inherited;
  }
}

void Processes::free_unused_names() {
  std::set<std::string_view> used;
  for (const auto& [tid, name] : names_) used.insert(name);
  std::erase_if(distinct_names_, [&](const std::string& name) { return !used.contains(name); });
}

void Processes::apply(const perf::Event& event, Module* module) {
  follow_names(event);
  if (!is_changed_by(event)) return;
  AddressSpace& changed = spaces_[event.pid];
  const auto* mapped = std::get_if<Mapped>(&event.body);
  const auto* forked = std::get_if<perf::Forked>(&event.body);
  if (mapped == nullptr) {
    changed = forked != nullptr ? space(forked->parent) : AddressSpace();
  } else if (is_jit_dump(mapped->path)) {
    const std::string path = modules_.search().locate(std::string(mapped->path));
    modules_.anonymous(event.pid).jit_names().add_dump(path, has_monotonic_times(description_));
  } else if (mapped->executable) {
    changed.map(*mapped, module != nullptr ? *module : module_of(event, *mapped));
  } else {
    changed.unmap(mapped->range);
  }
}

Bytes Processes::recorded_id(std::string_view path) const {
  const auto found = description_.build_ids.find(path);
  return found == description_.build_ids.end() ? Bytes() : found->second;
}

Module& Processes::module_of(const perf::Event& event, const Mapped& mapped) {
  if (mapped.path == "[vdso]") {
    const bool is_low = mapped.range.end <= uint64_t{1} << 32;
    return modules_.custom(mapped.path, is_low ? "32" : "64",
                           [this](const Arch& arch) { return find_vdso(arch); });
  }
  Identity identity{.mapped_by = clock_(event.time.value_or(0)),
                    .recording_began = recording_began,
                    .sampled_files_have_ids = !description_.build_ids.empty()};
  if (const Bytes id = recorded_id(mapped.path); mapped.build_id.empty() && !id.empty()) {
    identity.build_id.assign(id.begin(), id.end());
    identity.build_id_read = clock_(description_.last_sample_time);
  }
  return modules_.of(event.pid, mapped, std::move(identity));
}

FoundFile Processes::find_vdso(const Arch& arch) const {
  if (host_runs(arch)) {
    const Bytes perfs_own = recorded_id("[vdso]");
    const std::string& release = description_.kernel_release;
    const bool is_this_kernel =
        perfs_own.empty() ? release.empty() || release == running_kernel_release()
                          : is_same_build(perfs_own, ElfFile(open_input("[vdso]")).build_id());
    if (is_this_kernel) return {host_vdso(arch)};
  }
  const auto find = [&](const char* name) {
    const Bytes id = recorded_id(name);
    return modules_.search().find({name, {.build_id = {id.begin(), id.end()}}}, arch);
  };
  if (arch.word_size == 4 && !recorded_id("[vdso32]").empty()) return find("[vdso32]");
  try {
    return find("[vdso]");
  } catch (const Error&) {
    if (description_.kernel == nullptr || description_.kernel->word_size == arch.word_size) throw;
  }
  // perf files its own vDSO as "[vdso]", whatever the processes had, so that id is another's.
  return in_context("perf saved no 32-bit one, so a copy named [vdso32] is needed",
                    [&] { return find("[vdso32]"); });
}

}  // namespace unspool
