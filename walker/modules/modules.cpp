#include "walker/modules/modules.h"

#include <llvm/ADT/StringRef.h>

#include "base/text.h"
#include "walker/modules/debuginfod.h"

namespace unspool {

bool is_anonymous(std::string_view path) {
  constexpr std::array kPrefixes{
      "//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV", "[heap]", "[stack", "[anon"};
  return path.empty() ||
         std::ranges::any_of(kPrefixes, [&](const char* each) { return path.starts_with(each); });
}

Modules::Modules(ModuleOptions options) : options_(std::move(options)), search_(options_.search) {
  if (!options_.search.sysroot.empty())
    options_.debug.roots.push_back(options_.search.sysroot + "/usr/lib/debug");
  if (options_.search.asks_debuginfod) {
    options_.debug.fetch = fetch_debug_file;
    if (const std::string problem = debuginfod_problem(); !problem.empty()) warn(problem);
  }
}

// One path may have several files in turn, and one inode several contents.
std::string Modules::version_of(const WantedFile& wanted) {
  const Identity& identity = wanted.identity;
  std::string version = to_hex(identity.build_id);
  if (!identity.inode) return version;
  const Inode& inode = *identity.inode;
  const auto [known, is_new] = writes_.try_emplace(inode);
  std::optional<WallTime>& written = known->second;
  if (is_new) written = last_written(wanted.path, inode);
  const bool is_current = written && *written <= identity.mapped_by.value_or(WallTime::max());
  return fmt::format("{} {}:{} {}.{} {}", version, inode.major_device, inode.minor_device,
                     inode.number, inode.generation, is_current);
}

Module& Modules::anonymous(uint32_t pid) {
  if (const auto known = anonymous_.find(pid); known != anonymous_.end()) return known->second;
  return anonymous_.try_emplace(pid, search_.locate(fmt::format("/tmp/perf-{}.map", pid)))
      .first->second;
}

WantedFile file_of(const Mapped& mapped, Identity identity) {
  llvm::StringRef path = mapped.path;
  path.consume_back(" (deleted)");
  if (!mapped.build_id.empty())
    identity.build_id.assign(mapped.build_id.begin(), mapped.build_id.end());
  identity.inode = mapped.inode;
  return {path.str(), std::move(identity)};
}

Module& Modules::of(uint32_t pid, const Mapped& mapped, Identity identity, bool is_main_program) {
  if (is_anonymous(mapped.path)) return anonymous(pid);
  WantedFile wanted = file_of(mapped, std::move(identity));
  wanted.is_main_program = is_main_program;
  return custom(wanted.path, version_of(wanted),
                [this, wanted](const Arch& arch) { return search_.find(wanted, arch); });
}

Module& Modules::custom(std::string_view path, std::string_view version,
                        const Module::Finder& finder) {
  return files_
      .try_emplace({std::string(path), std::string(version)}, std::string(path), finder, options_)
      .first->second;
}

void Modules::rest_idle_modules() {
  constexpr size_t kFewModules = 64;
  constexpr size_t kChancesInPeriod = 32;
  if (files_.size() <= kFewModules || ++chances_to_rest_ % kChancesInPeriod != 0) return;
  for (auto& [key, module] : files_) module.rest_if_idle();
}

std::vector<std::string> Modules::finish() const {
  std::vector<std::string> warnings = warnings_;
  for (const std::string& path : search_.unused_executables())
    warnings.push_back(path + " was not used: no module has its name or its build id");
  for (const auto& [key, module] : files_) {
    module.save();
    for (const std::string& problem : module.problems())
      warnings.push_back(fmt::format("{}: {}", module.path(), problem));
  }
  for (const auto& [pid, module] : anonymous_)
    std::ranges::copy(module.problems(), std::back_inserter(warnings));
  warnings.erase(std::ranges::unique(warnings).begin(), warnings.end());
  return warnings;
}

}  // namespace unspool
