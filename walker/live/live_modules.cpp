#include "walker/live/live_modules.h"

namespace unspool {
namespace {

// A build runs the same few programs again and again, with pauses between.
constexpr uint64_t kLongestPause = std::nano::den;
constexpr size_t kMostIdleModules = 64;
constexpr uint64_t kMostIdleBytes = 256 << 20;

constexpr size_t kMostWarnings = 20;

}  // namespace

LiveModules::LiveModules(Modules& modules, Forget forget)
    : modules_(modules), options_(modules.options()), forget_(std::move(forget)) {
  options_.debug.open = map_watched;
}

// Empty for a file that is missing, or that an earlier process with the same id has left.
std::array<Stamp, 2> LiveModules::stamps_of(const Entry& entry) {
  const auto own_stamp = [&](const std::optional<ReachablePath>& file) {
    const std::optional<Stamp> stamp = file ? stamp_of(file->path) : std::nullopt;
    return stamp && stamp->written + kLongestTick >= entry.born ? *stamp : Stamp();
  };
  return {own_stamp(entry.perf_map ? std::optional(entry.perf_map->file()) : std::nullopt),
          own_stamp(entry.dump)};
}

void LiveModules::open(Entry& entry) {
  entry.arch = nullptr;
  if (entry.file) {
    const auto find = [this, &entry](const Arch& arch) {
      return entry.file->open(modules_.search(), arch);
    };
    entry.module.emplace(entry.file->path(), find, options_);
    return;
  }
  entry.stamps = stamps_of(entry);
  entry.module.emplace(entry.stamps[0].size > 0 ? entry.perf_map->file().path : "");
  if (entry.perf_map) {
    entry.perf_map->look();
    entry.module->jit_names().set_history(entry.perf_map->history());
  }
  if (entry.dump) entry.module->jit_names().add_dump(entry.dump->path, true);
}

void LiveModules::close(Entry& entry) {
  Module& module = *entry.module;
  forget_(module);
  if (!is_overwritten(entry)) module.save();
  for (const std::string& problem : module.problems()) {
    if (warnings_.size() < kMostWarnings)
      warnings_.insert(entry.file ? fmt::format("{}: {}", module.path(), problem) : problem);
  }
}

LiveModules::Entry& LiveModules::add(std::unique_ptr<Entry> entry) {
  open(*entry);
  const Module* key = &*entry->module;
  return *(entries_[key] = std::move(entry));
}

LiveModules::Entry& LiveModules::generated_code_of(uint32_t pid) {
  Entry*& entry = generated_[pid];
  if (entry == nullptr) entry = &add(std::make_unique<Entry>());
  return *entry;
}

Module* LiveModules::module_of(const Change& change) {
  const perf::Event& event = change.owned.event;
  Entry* entry = nullptr;
  if (change.file) {
    Entry*& known = files_[change.file.get()];
    if (known == nullptr) {
      auto fresh = std::make_unique<Entry>();
      fresh->file = change.file;
      known = &add(std::move(fresh));
    }
    entry = known;
  } else if (change.perf_map) {
    entry = &generated_code_of(event.pid);
    if (!entry->perf_map) {
      entry->perf_map = change.perf_map;
      if (change.born != 0) entry->born = wall_time_of(change.born);
      open(*entry);
    }
  } else {
    return nullptr;
  }
  entry->last_mapped = event.time.value_or(0);
  return &*entry->module;
}

void LiveModules::add_jit_dump(uint32_t pid, const ReachablePath& dump) {
  Entry& entry = generated_code_of(pid);
  entry.dump = dump;
  reopen(entry);
}

JitNames* LiveModules::latest_names(uint32_t pid) {
  const auto found = generated_.find(pid);
  if (found == generated_.end()) return nullptr;
  Entry& entry = *found->second;
  if (stamps_of(entry) != entry.stamps) reopen(entry);
  return &entry.module->jit_names();
}

bool LiveModules::is_overwritten(Entry& entry) {
  const Binary* binary = entry.arch != nullptr ? entry.module->binary(*entry.arch) : nullptr;
  return binary != nullptr &&
         (was_overwritten(binary->file()) ||
          (binary->debug_file() != nullptr && was_overwritten(binary->debug_file()->file())));
}

bool LiveModules::vouch_for(Module& module, const Arch& arch) {
  const auto found = entries_.find(&module);
  if (found == entries_.end()) return true;
  found->second->arch = &arch;
  return !is_overwritten(*found->second);
}

uint64_t LiveModules::refresh() {
  uint64_t bytes = 0;
  for (const auto& [module, entry] : entries_) {
    const bool was_read = entry->arch != nullptr;
    if (entry->file ? !is_overwritten(*entry) : stamps_of(*entry) == entry->stamps) continue;
    reopen(*entry);
    if (was_read) bytes += entry->stamps[0].size + entry->stamps[1].size;
  }
  return bytes;
}

size_t LiveModules::sweep(const std::unordered_set<const Module*>& mapped, uint64_t time) {
  std::unordered_set<const Entry*> running;
  for (const auto& [pid, entry] : generated_) running.insert(entry);
  std::vector<Entry*> idle;
  for (const auto& [module, entry] : entries_) {
    if (mapped.contains(module) || running.contains(entry.get())) {
      entry->last_mapped = time;
    } else if (!entry->file || entry->last_mapped + kLongestPause < time) {
      idle.push_back(entry.get());
    }
  }
  std::ranges::sort(idle, std::greater(), &Entry::last_mapped);
  size_t freed = 0;
  size_t kept = 0;
  uint64_t kept_bytes = 0;
  for (Entry* entry : idle) {
    const ElfFile* elf = entry->arch != nullptr ? entry->module->elf(*entry->arch) : nullptr;
    const uint64_t bytes = elf != nullptr ? elf->file().bytes.size() : 0;
    if (elf != nullptr && kept < kMostIdleModules && kept_bytes + bytes <= kMostIdleBytes) {
      ++kept;
      kept_bytes += bytes;
      continue;
    }
    if (entry->arch != nullptr) ++freed;
    close(*entry);
    files_.erase(entry->file.get());
    entries_.erase(&*entry->module);
  }
  return freed;
}

void LiveModules::finish() {
  for (const auto& [module, entry] : entries_) close(*entry);
  for (const std::string& warning : warnings_) modules_.warn(warning);
}

}  // namespace unspool
