#include "walker/live/live_modules.h"

#include <filesystem>

namespace unspool {
namespace {

// A build runs the same few programs again and again, with pauses between.
constexpr uint64_t kLongestPause = std::nano::den;
constexpr size_t kMostIdleModules = 64;
constexpr uint64_t kMostIdleBytes = 256 << 20;

constexpr size_t kMostWarnings = 20;

uint64_t size_of(const std::optional<ReachablePath>& file) {
  std::error_code error;
  const uint64_t size = file ? std::filesystem::file_size(file->path, error) : 0;
  return error ? 0 : size;
}

}  // namespace

LiveModules::LiveModules(Modules& modules, Forget forget)
    : modules_(modules), options_(modules.options()), forget_(std::move(forget)) {
  options_.debug.open = map_watched;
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
  entry.names_size = size_of(entry.perf_map) + size_of(entry.dump);
  entry.module.emplace(entry.perf_map ? entry.perf_map->path : "");
  if (entry.dump) entry.module->jit_names().add_dump(entry.dump->path, true);
}

void LiveModules::close(Entry& entry) {
  const Module& module = *entry.module;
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
  } else if (change.names) {
    entry = &generated_code_of(event.pid);
    if (!entry->perf_map) {
      entry->perf_map = change.names;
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
  close(entry);
  entry.dump = dump;
  open(entry);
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
    if (entry->arch == nullptr) continue;
    const uint64_t size = size_of(entry->perf_map) + size_of(entry->dump);
    if (size == entry->names_size && !is_overwritten(*entry)) continue;
    close(*entry);
    open(*entry);
    bytes += size;
  }
  return bytes;
}

void LiveModules::sweep(const std::unordered_set<const Module*>& mapped, uint64_t time) {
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
    close(*entry);
    files_.erase(entry->file.get());
    entries_.erase(&*entry->module);
  }
}

void LiveModules::finish() {
  for (const auto& [module, entry] : entries_) close(*entry);
  for (const std::string& warning : warnings_) modules_.warn(warning);
}

}  // namespace unspool
