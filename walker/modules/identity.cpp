#include "walker/modules/identity.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/system.h"
#include "base/text.h"
#include "formats/process/core.h"

namespace unspool {
namespace {

using Verdict = FileMatch::Verdict;

// Overlay filesystems and btrfs give stat() another device than they give perf. Theirs have the
// major number 0, as all do that have no disk of their own.
bool may_be_on_device(const struct stat& status, const Inode& inode) {
  return major(status.st_dev) == 0 || inode.major_device == 0 ||
         status.st_dev == makedev(inode.major_device, inode.minor_device);
}

bool has_inode(int descriptor, const struct stat& status, const Inode& inode) {
  if (status.st_ino != inode.number) return false;
  // A generation, unlike the number of a device, outlasts a reboot.
  long generation = 0;
  if (inode.generation != 0 && ioctl(descriptor, FS_IOC_GETVERSION, &generation) == 0)
    return static_cast<uint32_t>(generation) == static_cast<uint32_t>(inode.generation);
  return may_be_on_device(status, inode);
}

// The time of a mapping is reckoned back from when perf finished, and so is late by up to this
// much.
constexpr std::chrono::seconds kLongestFinish{1};

FileMatch compare_close_times(const Identity& identity, WallTime written) {
  if (!identity.recording_began || written <= *identity.recording_began ||
      written > *identity.mapped_by || written + kLongestFinish < *identity.mapped_by)
    return {};
  return {Verdict::doubtful,
          "it was written too near the time of its mapping to say which came first; record with "
          "--buildid-mmap"};
}

FileMatch compare_build_ids(const Identity& identity, const ElfFile& elf, int descriptor,
                            const struct stat& status) {
  if (!is_same_build(identity.build_id, elf.build_id())) {
    return {Verdict::different,
            fmt::format("its build id is {}, not the recorded {}",
                        elf.build_id().empty() ? "missing" : to_hex(elf.build_id()),
                        to_hex(identity.build_id))};
  }
  if (!identity.build_id_read || !identity.mapped_by || !identity.inode ||
      !may_be_on_device(status, *identity.inode))
    return {};
  // The id is that of whatever was at the path when perf finished.
  const auto is_after = [&](WallTime start, const timespec& time) {
    return start < wall_time(time) && wall_time(time) <= *identity.build_id_read;
  };
  const bool is_same_inode = has_inode(descriptor, status, *identity.inode);
  if (is_after(*identity.mapped_by, status.st_mtim) ||
      (!is_same_inode &&
       is_after(identity.recording_began.value_or(*identity.mapped_by), status.st_ctim))) {
    return {Verdict::other_file,
            "it was replaced while perf ran, which noted only the last build; record with "
            "--buildid-mmap"};
  }
  return is_same_inode ? compare_close_times(identity, wall_time(status.st_mtim)) : FileMatch();
}

// `cp -p` sets the time of writing back, and leaves only the time of the last change. But a new or
// deleted link moves that too, and perf links each library into its cache when it first samples it.
// So it says nothing of a file that had no samples, and which a stack enters only by an address
// that has to follow a call.
bool may_hide_a_write(const Identity& identity, const ElfFile& elf, const struct stat& status) {
  const bool had_no_samples = identity.sampled_files_have_ids && !elf.build_id().empty();
  return !had_no_samples && status.st_nlink > 0 && wall_time(status.st_ctim) > *identity.mapped_by;
}

// Nothing if the page settles nothing. Stripping leaves all of this as it is.
std::optional<FileMatch> compare_first_page(Bytes page, const ElfFile& elf) {
  const std::optional<FirstPage> dumped = read_first_page(page);
  const std::optional<FirstPage> own = read_first_page(elf.file().bytes);
  if (!dumped || !own) return std::nullopt;
  if (!dumped->go_build_id.empty() && !own->go_build_id.empty()) {
    if (std::ranges::equal(dumped->go_build_id, own->go_build_id)) return FileMatch();
    return FileMatch{Verdict::different, "its Go build id is not the one in the core"};
  }
  if (dumped->entry != own->entry || dumped->code != own->code)
    return FileMatch{Verdict::different, "its headers are not those in the core"};
  return std::nullopt;
}

}  // namespace

WallTime wall_time(const timespec& time) {
  return WallTime(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

FileMatch compare(const Identity& identity, const ElfFile& elf, int descriptor) {
  struct stat status{};
  check_system_call(fstat(descriptor, &status), "look at it");
  if (!identity.build_id.empty()) return compare_build_ids(identity, elf, descriptor, status);
  if (const std::optional<FileMatch> match = compare_first_page(identity.first_page, elf))
    return *match;
  if (identity.inode && !has_inode(descriptor, status, *identity.inode)) {
    return {Verdict::other_file,
            "it is not the inode that was mapped, and no build id was recorded"};
  }
  if (!identity.mapped_by) return {};
  if (wall_time(status.st_mtim) > *identity.mapped_by) {
    // Without an inode, this may be another machine, to which the file was copied late.
    return {identity.inode ? Verdict::different : Verdict::doubtful,
            "it was written after it was mapped, and no build id was recorded"};
  }
  if (identity.inode && may_hide_a_write(identity, elf, status))
    return {Verdict::doubtful, "it was changed after it was mapped, and no build id was recorded"};
  return identity.inode ? compare_close_times(identity, wall_time(status.st_mtim))
                        : FileMatch{Verdict::unrefuted};
}

std::optional<WallTime> last_written(const std::string& path, const Inode& inode) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != inode.number) return std::nullopt;
  return wall_time(status.st_mtim);
}

WallTime last_written(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) return wall_time(status.st_mtim);
  return std::chrono::system_clock::now();
}

std::optional<WallTime> created(int descriptor) {
  struct statx status{};
  if (statx(descriptor, "", AT_EMPTY_PATH, STATX_TYPE | STATX_BTIME, &status) != 0 ||
      !S_ISREG(status.stx_mode) || (status.stx_mask & STATX_BTIME) == 0)
    return std::nullopt;
  return wall_time({status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

bool is_same_build(Bytes recorded, Bytes actual) {
  constexpr size_t kRecordedSize = 20;
  const auto padded = [](Bytes id) {
    std::array<uint8_t, kRecordedSize> bytes{};
    std::ranges::copy(id.first(std::min(id.size(), bytes.size())), bytes.begin());
    return bytes;
  };
  return padded(recorded) == padded(actual);
}

}  // namespace unspool
