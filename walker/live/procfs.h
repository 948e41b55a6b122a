// What /proc says of a running process, and the ways to its files.
#pragma once

#include "base/system.h"
#include "formats/process/perf_data.h"
#include "walker/modules/identity.h"

namespace unspool {

// Empty once it has ended.
std::vector<uint32_t> threads_of(uint32_t pid);

// The events that would have made it what it is: an exec, its threads' names and its code.
void describe_process(uint32_t pid, uint64_t time, perf::EventSink sink);

// A field of /proc/PID/status, or empty.
std::string status_field(uint32_t pid, std::string_view name);

// False if /proc is that of another PID namespace, so that its numbers mean other processes.
bool has_own_proc();

// What changes when a file is written.
struct Stamp {
  uint64_t size = 0;
  WallTime written{};
  bool operator==(const Stamp&) const = default;
};
std::optional<Stamp> stamp_of(const std::string& path);

// A path in a process's own file system, as this one can open it even after that has ended.
struct ReachablePath {
  std::string path;
  std::shared_ptr<Descriptor> folder{};  // that `path` goes through, if it is in a container
};

// `root` is as /proc/PID/root. Nothing if that is gone, or lacks the file's folder.
std::optional<ReachablePath> reach(const std::string& root, const std::string& path);

}  // namespace unspool
