// The files that running processes have mapped, kept within reach until a stack needs them.
#pragma once

#include <map>
#include <mutex>

#include "formats/process/perf_event.h"
#include "walker/modules/file_search.h"

namespace unspool {

// Package managers replace such files by renaming, and seldom.
bool is_of_system(std::string_view path);

// One version of one file. Any thread may use it.
class MappedFile {
 public:
  explicit MappedFile(WantedFile wanted) : wanted_(std::move(wanted)) {}

  const std::string& path() const { return wanted_.path; }

  // Makes sure of it by these paths, unless it has already. False if it was not there.
  bool secure(const std::vector<std::string>& paths);

  // Throws, with the cause, if it is nowhere. It is then given up, and secure() always fails.
  FoundFile open(FileSearch& search, const Arch& arch);
  bool is_given_up();

 private:
  std::mutex mutex_;
  WantedFile wanted_;
  std::optional<File> held_;
  bool is_secure_ = false;
  bool is_given_up_ = false;
};

class MappedFiles {
 public:
  // `roots` are those of the process and then of its ancestors, which may outlive it. Returns null
  // for memory that is no binary's.
  std::shared_ptr<MappedFile> find(const perf::Event& event, const Mapped& mapped,
                                   std::span<const std::string> roots);

 private:
  using Version =
      std::tuple<std::string, std::vector<uint8_t>, std::optional<Inode>, std::optional<WallTime>>;

  std::map<Version, std::weak_ptr<MappedFile>> files_;
  size_t prune_at_ = 0;
};

// A mapping of a file changes when the file is overwritten, and faults if that gets shorter. While
// one of these lives, such a page reads as zeros.
class BusErrorGuard {
 public:
  BusErrorGuard();
  BusErrorGuard(const BusErrorGuard&) = delete;
  ~BusErrorGuard();
};

// As map_file(). What is read from the result is good only if it has not been overwritten since.
File map_watched(const std::string& path);
bool was_overwritten(const File& file);  // for those, and for what MappedFile::open() gives

}  // namespace unspool
