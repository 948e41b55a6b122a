// By the time that a stack is walked, its process may have ended and taken its container with it,
// and its program may have been deleted or overwritten. So each file is secured as soon as its
// mapping is heard of. But an open file keeps its file system from being unmounted, and a copy
// costs memory. So the system's own files are left alone until they are needed, small ones are
// copied, and only the rest are held open.
#include "walker/live/mapped_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "base/system.h"
#include "walker/live/procfs.h"
#include "walker/live/sampler.h"
#include "walker/modules/modules.h"

namespace unspool {
namespace {

constexpr size_t kLargestEarlyCopy = 4 << 20;
constexpr size_t kLargestCopy = 32 << 20;  // of a file that a stack needs

struct Watched {
  File file;
  WallTime written;
};

File watch(const File& mapped) {
  File result = mapped;
  result.owner = std::make_shared<Watched>(mapped, last_written(mapped.descriptor));
  return result;
}

// Throws if it changes meanwhile.
File copy_if_small(const File& watched, size_t limit) {
  if (watched.descriptor < 0 || watched.bytes.size() > limit) return watched;
  File copy = copy_of(watched);
  if (was_overwritten(watched)) fail("it was overwritten while it was read");
  return copy;
}

std::optional<File> map_if_it_is(const WantedFile& wanted, const std::string& path) try {
  File file = map_watched(path);
  const FileMatch match = compare(wanted.identity, ElfFile(file), file.descriptor);
  if (match.verdict == FileMatch::Verdict::other_file ||
      match.verdict == FileMatch::Verdict::different)
    return std::nullopt;
  file.path = wanted.path;
  return file;
} catch (const Error&) {
  return std::nullopt;
}

struct sigaction bus_error_before;
size_t page_size;

void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  const uintptr_t page = std::bit_cast<uintptr_t>(fault->si_addr) & -page_size;
  if (fault->si_code == BUS_ADRERR &&
      mmap(std::bit_cast<void*>(page), page_size, PROT_READ,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
    return;
  sigaction(signal, &bus_error_before, nullptr);
  raise(signal);
}

}  // namespace

bool is_of_system(std::string_view path) {
  return std::ranges::any_of(std::array{"/usr/", "/lib", "/bin/", "/sbin/"},
                             [&](const char* folder) { return path.starts_with(folder); });
}

bool MappedFile::secure(const std::vector<std::string>& paths) {
  const std::lock_guard lock(mutex_);
  if (is_secure_ || is_given_up_) return !is_given_up_;
  wanted_.live_paths = paths;
  is_secure_ = is_of_system(path()) && map_if_it_is(wanted_, path());
  for (auto each = paths.begin(); !is_secure_ && each != paths.end(); ++each) {
    try {
      if (const std::optional<File> found = map_if_it_is(wanted_, *each))
        held_ = copy_if_small(*found, kLargestEarlyCopy);
    } catch (const Error&) {
      return false;
    }
    is_secure_ = held_.has_value();
  }
  return is_secure_;
}

FoundFile MappedFile::open(FileSearch& search, const Arch& arch) try {
  std::unique_lock lock(mutex_);
  if (held_ && was_overwritten(*held_)) held_.reset();
  FoundFile found{held_.value_or(File())};
  const WantedFile wanted = wanted_;
  lock.unlock();
  if (found.file.bytes.empty()) {
    found = search.find(wanted, arch);
    found.file = watch(found.file);
    found.file.path = path();
  }
  if (!is_of_system(path())) found.file = copy_if_small(found.file, kLargestCopy);
  lock.lock();
  held_ = found.file;
  is_secure_ = true;
  return found;
} catch (const Error&) {
  const std::lock_guard lock(mutex_);
  is_given_up_ = true;
  throw;
}

bool MappedFile::is_given_up() {
  const std::lock_guard lock(mutex_);
  return is_given_up_;
}

std::shared_ptr<MappedFile> MappedFiles::find(const perf::Event& event, const Mapped& mapped,
                                              std::span<const std::string> roots) {
  // A program can be run from a memfd, and a JIT can write into one.
  const bool is_memfd = mapped.path.starts_with("/memfd:");
  if (!mapped.path.starts_with('/') || (is_anonymous(mapped.path) && !is_memfd)) return nullptr;
  WantedFile wanted = file_of(mapped, {.mapped_by = wall_time_of(event.time.value_or(0))});
  std::vector<std::string> paths{
      fmt::format("/proc/{}/map_files/{:x}-{:x}", event.pid, mapped.range.begin, mapped.range.end)};
  for (const std::string& root : roots) paths.push_back(root + wanted.path);
  paths.push_back(fmt::format("/proc/{}/exe", event.pid));
  paths.push_back(wanted.path);

  // Only the time of writing tells the contents of one inode apart, or builds that differ in names.
  std::optional<WallTime> written;
  const bool may_change = mapped.inode || !is_of_system(wanted.path);
  for (auto each = paths.begin(); may_change && !written && each != paths.end(); ++each) {
    if (mapped.inode) {
      written = last_written(*each, *mapped.inode);
    } else if (const auto stamp = each->ends_with(wanted.path) ? stamp_of(*each) : std::nullopt) {
      written = stamp->written;
    }
  }
  if (written > wanted.identity.mapped_by) written.reset();

  if (files_.size() >= prune_at_) {
    std::erase_if(files_, [](const auto& each) { return each.second.expired(); });
    prune_at_ = 2 * files_.size() + 1;
  }
  std::weak_ptr<MappedFile>& known =
      files_[{wanted.path, wanted.identity.build_id, mapped.inode, written}];
  std::shared_ptr<MappedFile> file = known.lock();
  if (file && file->secure(paths)) return file;
  if (file && !file->is_given_up()) return file;
  auto fresh = std::make_shared<MappedFile>(std::move(wanted));
  const bool is_found = fresh->secure(paths);
  if (!is_found && is_memfd && mapped.build_id.empty()) return nullptr;
  if (!is_found && file) return file;
  known = fresh;
  return fresh;
}

BusErrorGuard::BusErrorGuard() {
  page_size = getpagesize();
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &bus_error_before);
}

BusErrorGuard::~BusErrorGuard() { sigaction(SIGBUS, &bus_error_before, nullptr); }

File map_watched(const std::string& path) { return watch(map_file(path)); }

bool was_overwritten(const File& file) {
  return file.descriptor >= 0 &&
         last_written(file.descriptor) != static_cast<const Watched*>(file.owner.get())->written;
}

}  // namespace unspool
