#include "walker/modules/modules.h"

#include <llvm/ADT/StringRef.h>

#include <filesystem>

#include "base/text.h"
#include "arch/host.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

bool is_anonymous(std::string_view path) {
  constexpr std::array kPrefixes{
      "//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV", "[heap]", "[stack", "[anon"};
  return path.empty() ||
         std::ranges::any_of(kPrefixes, [&](const char* each) { return path.starts_with(each); });
}

// A link in a copy of another machine's files may be absolute, and means that machine's root.
fs::path under_root(const fs::path& root, const fs::path& path) {
  constexpr unsigned kMaxLinks = 16;
  fs::path result = root / path.relative_path();
  std::error_code error;
  for (unsigned count = 0; count < kMaxLinks && fs::is_symlink(result, error); ++count) {
    const fs::path target = fs::read_symlink(result, error);
    result = target.is_absolute() ? root / target.relative_path() : result.parent_path() / target;
  }
  return result;
}

// Where `perf record` and `perf archive` keep copies.
fs::path in_build_id_cache(Bytes build_id) {
  const char* chosen = std::getenv("PERF_BUILDID_DIR");
  const char* home = std::getenv("HOME");
  const fs::path cache =
      chosen != nullptr ? chosen : fs::path(home != nullptr ? home : "") / ".debug";
  const std::string id = to_hex(build_id);
  return cache / ".build-id" / id.substr(0, 2) / id.substr(2);
}

std::vector<fs::path> candidates(const ModuleOptions& options, const fs::path& path, Bytes build_id,
                                 const Arch& arch, bool is_main_program) {
  if (is_main_program && !options.executable.empty()) return {options.executable};
  std::vector<fs::path> found;
  if (!options.executable.empty() && fs::path(options.executable).filename() == path.filename())
    found.emplace_back(options.executable);
  if (!options.sysroot.empty()) found.push_back(under_root(options.sysroot, path));

  // A file in another place is taken only if it can be told from one that merely has its name.
  const bool is_foreign = !host_runs(arch);
  if (options.sysroot.empty() || is_foreign || !build_id.empty()) found.push_back(path);
  if (build_id.empty()) return found;
  if (!options.sysroot.empty()) {
    for (const fs::path folder : {"lib", ""})
      found.push_back(under_root(options.sysroot, folder / path.filename()));
  }
  for (const char* name : {"elf", "vdso"}) found.push_back(in_build_id_cache(build_id) / name);
  found.push_back(in_build_id_cache(build_id));
  return found;
}

File open_matching(const std::string& path, Bytes build_id, const Arch& arch) {
  const ElfFile elf(map_file(path));
  if (&elf.arch() != &arch) fail("it is for {}, not {}", elf.arch().name, arch.name);
  if (!build_id.empty() && !is_same_build(build_id, elf.build_id())) {
    fail("its build id is {}, not the recorded {}",
         elf.build_id().empty() ? "missing" : to_hex(elf.build_id()), to_hex(build_id));
  }
  return elf.file();
}

// Throws the first refusal, or else `if_none`.
File first_matching(const std::vector<fs::path>& paths, Bytes build_id, const Arch& arch,
                    std::string_view if_none) {
  std::string refusal;
  for (const fs::path& path : paths) {
    try {
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored)) return open_matching(path, build_id, arch);
    } catch (const Error& error) {
      if (refusal.empty()) refusal = fmt::format("refused {}: {}", path.string(), error.what());
    }
  }
  fail("{}", refusal.empty() ? if_none : refusal);
}

}  // namespace

bool is_same_build(Bytes recorded, Bytes actual) {
  const auto padded = [](Bytes id) {
    std::array<uint8_t, 20> bytes{};
    std::ranges::copy(id.first(std::min(id.size(), bytes.size())), bytes.begin());
    return bytes;
  };
  return padded(recorded) == padded(actual);
}

Modules::Modules(ModuleOptions options) : options_(std::move(options)) {
  if (!options_.executable.empty()) {
    in_context(options_.executable, [&] { return ElfFile(map_file(options_.executable)).entry(); });
  }
  if (options_.sysroot.empty()) return;
  std::error_code ignored;
  if (!fs::is_directory(options_.sysroot, ignored)) fail("{}: no such directory", options_.sysroot);
  options_.debug.roots.push_back(fs::path(options_.sysroot) / "usr/lib/debug");
}

Module& Modules::of(uint32_t pid, const Mapped& mapped, bool is_main_program) {
  if (is_anonymous(mapped.path)) {
    const fs::path names = fmt::format("/tmp/perf-{}.map", pid);
    std::error_code ignored;
    const bool is_in_sysroot =
        !options_.sysroot.empty() && fs::exists(under_root(options_.sysroot, names), ignored);
    return anonymous_.try_emplace(pid, is_in_sysroot ? under_root(options_.sysroot, names) : names)
        .first->second;
  }
  llvm::StringRef path = mapped.path;
  path.consume_back(" (deleted)");
  const std::vector<uint8_t> id(mapped.build_id.begin(), mapped.build_id.end());
  return custom(path, as_text(id),
                [=, this, path = path.str(), range = mapped.range](const Arch& arch) {
                  if (!options_.is_live) return find_file(path, id, arch, is_main_program);
                  return first_matching(
                      {path, fmt::format("/proc/{}/root{}", pid, path),
                       fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, range.begin, range.end)},
                      id, arch, "it was gone before it could be read");
                });
}

Module& Modules::custom(std::string_view path, std::string_view identity,
                        const Module::Finder& finder) {
  return files_
      .try_emplace({std::string(path), std::string(identity)}, std::string(path), finder,
                   options_.tables, options_.debug)
      .first->second;
}

File Modules::find_file(const std::string& path, Bytes build_id, const Arch& arch,
                        bool is_main_program) const {
  const std::string& executable = options_.executable;
  const bool is_renamed = !build_id.empty() && !executable.empty() &&
                          is_same_build(build_id, ElfFile(map_file(executable)).build_id());
  const File file = first_matching(
      candidates(options_, path, build_id, arch, is_main_program || is_renamed), build_id, arch,
      fmt::format("not found; pass {}, or unpack `perf archive` into ~/.debug",
                  is_main_program ? "--exe" : "--sysroot"));
  is_executable_used_ |= file.path == executable;
  return file;
}

std::vector<std::string> Modules::finish() const {
  std::vector<std::string> warnings = warnings_;
  if (!options_.executable.empty() && !is_executable_used_)
    warnings.push_back(options_.executable +
                       " was not used: no module has its name or its build id");
  for (const auto& [key, module] : files_) {
    module.save();
    if (!module.problem().empty())
      warnings.push_back(fmt::format("{}: {}", module.path(), module.problem()));
  }
  for (const auto& [pid, module] : anonymous_) {
    if (!module.problem().empty()) warnings.emplace_back(module.problem());
  }
  return warnings;
}

}  // namespace unspool
