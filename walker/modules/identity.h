// Whether a file is the one that a process had mapped.
//
// A path proves nothing: the program may have been rebuilt since, or have run in a container with
// another file at that path. A stack walked with the wrong file still looks whole, with names that
// never ran. So each file is held to the best evidence that there is.
#pragma once

#include <chrono>

#include "formats/elf/elf_file.h"
#include "formats/process/thread_state.h"

namespace unspool {

using WallTime = std::chrono::sys_time<std::chrono::nanoseconds>;
WallTime wall_time(const timespec& time);

constexpr std::chrono::milliseconds kLongestTick{10};  // by which a file's time may lag

// What is known of the file that was mapped. Any part may be missing.
struct Identity {
  std::vector<uint8_t> build_id{};
  std::optional<WallTime> build_id_read{};  // perf reads ids from the paths as it finishes
  std::vector<uint8_t> first_page{};        // as a core kept it
  std::optional<Inode> inode{};
  std::optional<WallTime> mapped_by{};  // it was mapped no later than this
  std::optional<WallTime> recording_began{};
  bool sampled_files_have_ids = false;  // in the recording, if they have any
};

struct FileMatch {
  enum class Verdict : uint8_t {
    same,
    unrefuted,   // nothing tells it from that file, and little could
    doubtful,    // it may have changed
    other_file,  // it is not that file, though it could be a copy of it
    different,
  };
  Verdict verdict = Verdict::same;
  std::string reason{};
};

// `descriptor` is that of the open file.
FileMatch compare(const Identity& identity, const ElfFile& elf, int descriptor);

// When the file at `path` was last written, if it has that inode.
std::optional<WallTime> last_written(const std::string& path, const Inode& inode);

// When an open file was last written. For a pipe, that is now.
WallTime last_written(int descriptor);

// Nothing for a pipe, or if the filesystem does not say.
std::optional<WallTime> created(int descriptor);

// perf keeps 20 bytes of a build id, and once padded shorter ones with zeros.
bool is_same_build(Bytes recorded, Bytes actual);

}  // namespace unspool
