#include "walker/modules/file_search.h"

#include <elf.h>

#include <filesystem>

#include "arch/host.h"
#include "base/text.h"
#include "walker/modules/debuginfod.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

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

// The recorded build id is not that of the file that ran, so no other place can have that file.
class MisleadingId : public Error {
 public:
  using Error::Error;
};

}  // namespace

std::string in_build_id_cache(Bytes build_id) {
  const char* chosen = std::getenv("PERF_BUILDID_DIR");
  const char* home = std::getenv("HOME");
  const fs::path cache =
      chosen != nullptr ? chosen : fs::path(home != nullptr ? home : "") / ".debug";
  const std::string id = to_hex(build_id);
  return cache / ".build-id" / id.substr(0, 2) / id.substr(2);
}

FileSearch::FileSearch(SearchOptions options) : options_(std::move(options)) {
  for (const std::string& path : options_.executables) {
    executables_.push_back(
        {in_context(path, [&] { return std::make_unique<ElfFile>(map_file(path)); })});
  }
  std::error_code ignored;
  if (!options_.sysroot.empty() && !fs::is_directory(options_.sysroot, ignored))
    fail("{}: no such directory", options_.sysroot);
}

std::string FileSearch::main_program() const {
  // The C library and the dynamic linker can be run too, but are rarely the program.
  for (const Executable& each : executables_) {
    if (each.elf->is_program() && !each.elf->dynamic_value(DT_SONAME)) return each.elf->file().path;
  }
  return "";
}

std::string FileSearch::locate(const std::string& path) const {
  std::vector<fs::path> places{path};
  if (!options_.sysroot.empty()) places.insert(places.begin(), under_root(options_.sysroot, path));
  if (!options_.folder.empty()) places.push_back(options_.folder / fs::path(path).filename());
  for (const fs::path& place : places) {
    std::error_code ignored;
    if (fs::exists(place, ignored)) return place;
  }
  return path;
}

std::vector<FileSearch::Candidate> FileSearch::executables_for(const WantedFile& wanted) const {
  const Bytes id = wanted.identity.build_id;
  std::vector<Candidate> found;
  for (const Executable& each : executables_) {
    const fs::path path = each.elf->file().path;
    if ((!id.empty() && is_same_build(id, each.elf->build_id())) ||
        path.filename() == fs::path(wanted.path).filename())
      found.push_back({path, true});
  }
  if (wanted.is_main_program && found.empty() && !main_program().empty())
    found.push_back({main_program(), true});
  return found;
}

std::vector<FileSearch::Candidate> FileSearch::candidates(const WantedFile& wanted,
                                                          const Arch& arch) const {
  std::vector<Candidate> found = executables_for(wanted);
  if (wanted.is_main_program && !found.empty()) return found;
  for (const std::string& path : wanted.live_paths) found.push_back({path});
  const fs::path path = wanted.path;
  const std::string& sysroot = options_.sysroot;
  if (!sysroot.empty()) found.push_back({under_root(sysroot, path), true});

  // A file in another place is taken only if it can be told from one that merely has its name.
  const Identity& identity = wanted.identity;
  const bool has_id = !identity.build_id.empty();
  if (sysroot.empty() || !host_runs(arch) || has_id || identity.inode) found.push_back({path});
  if (!options_.folder.empty() && (has_id || !identity.first_page.empty() || identity.inode))
    found.push_back({options_.folder / path.filename(), false, true});
  if (!has_id) return found;
  if (!sysroot.empty()) {
    for (const fs::path folder : {"lib", ""})
      found.push_back({under_root(sysroot, folder / path.filename()), true});
  }
  const fs::path cached = in_build_id_cache(identity.build_id);
  for (const fs::path& each : {cached / "elf", cached / "vdso", cached}) found.push_back({each});
  return found;
}

FoundFile FileSearch::open(const Candidate& candidate, const WantedFile& wanted,
                           const Arch& arch) const {
  const File mapped = map_file(candidate.path);
  const ElfFile elf(mapped);
  if (&elf.arch() != &arch) fail("it is for {}, not {}", elf.arch().name, arch.name);
  const FileMatch match = compare(wanted.identity, elf, mapped.descriptor);
  if (match.verdict == FileMatch::Verdict::different) fail("{}", match.reason);
  if (match.verdict == FileMatch::Verdict::other_file && !candidate.is_named) {
    if (!wanted.identity.build_id.empty())
      throw MisleadingId(fmt::format("refused {}: {}", candidate.path, match.reason));
    fail("{}{}", match.reason,
         options_.is_live ? "" : "; if it is the same program, name it with --exe or --sysroot");
  }
  if (match.verdict == FileMatch::Verdict::unrefuted && candidate.is_guess)
    return {elf.file(),
            fmt::format("{} may be the wrong file: it has no build id", candidate.path)};
  if (match.reason.empty()) return {elf.file()};
  return {elf.file(), fmt::format("{} may be the wrong file: {}", candidate.path, match.reason)};
}

FoundFile FileSearch::find(const WantedFile& wanted, const Arch& arch) {
  const auto take = [&](const FoundFile& found) {
    for (Executable& each : executables_) each.is_used |= each.elf->file().path == found.file.path;
    return found;
  };
  std::string refusal;
  std::optional<FoundFile> doubtful;
  for (const Candidate& candidate : candidates(wanted, arch)) {
    try {
      std::error_code ignored;
      if (!fs::is_regular_file(candidate.path, ignored)) continue;
      const FoundFile found = open(candidate, wanted, arch);
      // A file that the user named gives way to the very inode that was mapped.
      if (found.doubt.empty() || !candidate.is_named || !wanted.identity.inode) return take(found);
      if (!doubtful) doubtful = found;
    } catch (const MisleadingId&) {
      if (!doubtful) throw;
    } catch (const Error& error) {
      if (refusal.empty()) refusal = fmt::format("refused {}: {}", candidate.path, error.what());
    }
  }
  if (doubtful) return take(*doubtful);
  const std::string fetched =
      options_.asks_debuginfod ? fetch_binary(wanted.identity.build_id) : "";
  if (!fetched.empty()) return in_context(fetched, [&] { return open({fetched}, wanted, arch); });
  if (!refusal.empty()) fail("{}", refusal);
  if (options_.is_live) fail("it was gone before it could be read");
  fail("not found; pass {}, or unpack `perf archive` into ~/.debug",
       wanted.is_main_program ? "--exe" : "--exe or --sysroot");
}

std::vector<std::string> FileSearch::unused_executables() const {
  std::vector<std::string> unused;
  for (const Executable& each : executables_) {
    if (!each.is_used) unused.push_back(each.elf->file().path);
  }
  return unused;
}

}  // namespace unspool
