#include "walker/live/procfs.h"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "loader/c/code_file.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be read.
std::shared_ptr<const std::string> read_text(const std::string& path) {
  const auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  return std::make_shared<std::string>(buffer ? (*buffer)->getBuffer() : "");
}

// Nothing unless it is code.
std::optional<Mapped> parse_mapping(llvm::StringRef line) {
  const std::string text = line.str();
  uwt_mapped parsed{};
  if (!uwt_parse_mapped(text.c_str(), &parsed)) return std::nullopt;
  Mapped mapped{{parsed.start, parsed.end}};
  mapped.file_offset = parsed.file_offset;
  if (parsed.inode != 0) mapped.inode = Inode{parsed.major, parsed.minor, parsed.inode, 0};
  mapped.path = line.substr(parsed.path - text.c_str());
  return mapped;
}

}  // namespace

std::vector<uint32_t> threads_of(uint32_t pid) {
  std::vector<uint32_t> threads;
  std::error_code error;
  for (fs::directory_iterator each(fmt::format("/proc/{}/task", pid), error);
       !error && each != fs::directory_iterator(); each.increment(error)) {
    if (uint32_t tid = 0; llvm::to_integer(each->path().filename().string(), tid, 10))
      threads.push_back(tid);
  }
  return threads;
}

void describe_process(uint32_t pid, uint64_t time, perf::EventSink sink) {
  const std::vector<uint32_t> threads = threads_of(pid);
  // The first thread may have ended, and has no memory then.
  std::shared_ptr<const std::string> maps;
  for (const uint32_t tid : threads) {
    maps = read_text(fmt::format("/proc/{}/task/{}/maps", pid, tid));
    if (!maps->empty()) break;
  }
  if (!maps || maps->empty()) return;
  for (const uint32_t tid : threads) {
    const auto name = read_text(fmt::format("/proc/{}/task/{}/comm", pid, tid));
    if (tid != pid) sink({{time, pid, tid, perf::Forked{pid, false}}, nullptr});
    sink({{time, pid, tid, perf::Named{llvm::StringRef(*name).rtrim('\n'), tid == pid}}, name});
  }
  for (const llvm::StringRef line : llvm::split(*maps, '\n')) {
    if (const auto mapped = parse_mapping(line)) sink({{time, pid, pid, *mapped}, maps});
  }
}

std::string status_field(uint32_t pid, std::string_view name) {
  const auto status = read_text(fmt::format("/proc/{}/status", pid));
  for (llvm::StringRef line : llvm::split(*status, '\n')) {
    if (line.consume_front(name) && line.consume_front(":")) return line.trim().str();
  }
  return "";
}

bool has_own_proc() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self", ignored) == std::to_string(getpid());
}

std::optional<Stamp> stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Stamp(status.st_size, wall_time(status.st_mtim));
}

std::optional<ReachablePath> reach(const std::string& root, const std::string& path) {
  const std::string folder = fs::path(path).parent_path();
  std::error_code ignored;
  if (fs::equivalent(root + folder, folder, ignored)) return ReachablePath{path};
  const int held = open((root + folder).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (held < 0) return std::nullopt;
  return ReachablePath{fmt::format("/proc/self/fd/{}/{}", held, fs::path(path).filename().string()),
                       std::make_shared<Descriptor>(held)};
}

}  // namespace unspool
