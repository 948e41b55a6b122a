#include "base/output_file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/progress.h"
#include "base/temporary_file.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;
using Status = struct stat;

std::atomic<bool> has_taken_standard_output = false;

// What a mistyped command line is likely to name, and nobody means to replace with a report.
struct Valuable {
  std::string_view what;
  std::vector<std::string_view> magics;
  std::vector<const char*> names;
};

const std::vector<Valuable>& valuables() {
  // A library may be a linker script, which only its name gives away.
  static const std::vector<Valuable> all{
      {"a binary",
       {"\177ELF", "MZ\x90", "\xcf\xfa\xed\xfe"},
       {"*.so", "*.so.[0-9]", "*.so*.[gx]z", "*.so*.zst", "*.ko.*"}},
      {"an archive or a package",
       {"!<arch>", "!<thin>", "PK\3\4", "\xed\xab\xee\xdb"},
       {"*.a", "*.tar", "*.tar.*", "*.t[bgx]z", "*.tbz2", "*.apk"}},
      {"a source file", {}, {"*.[chsS]", "*.cc", "*.cpp", "*.asm", "*.rs", "*.go"}},
      {"a script", {"#!"}, {}},
      {"a recording", {"PERFILE2"}, {}},
      {"a sidecar", {}, {"*.uwt"}}};
  return all;
}

void refuse_to_replace_valuable(const fs::path& path, Output kind) {
  std::array<char, 8> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  const auto has_magic = [&](std::string_view magic) {
    return std::string_view(start.data(), start.size()).starts_with(magic);
  };
  const auto has_name = [&](const char* name) {
    return fnmatch(name, path.filename().c_str(), 0) == 0;
  };
  for (const Valuable& valuable : valuables()) {
    if (kind == Output::sidecar && valuable.what == "a sidecar") continue;
    if (std::ranges::any_of(valuable.magics, has_magic) ||
        std::ranges::any_of(valuable.names, has_name)) {
      fail("it is {}. Is the output's name missing? To replace this file, remove it first",
           valuable.what);
    }
  }
}

// Returns the status of the file that is there, if one is.
std::optional<Status> check_replaceable(const fs::path& path, Output kind) {
  Status status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_with_errno();
    return std::nullopt;
  }
  if (S_ISDIR(status.st_mode)) fail("it is a directory");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  if (kind == Output::in_place) return status;
  // `compile *` names the sidecars of the last run among its inputs, and reads none of them.
  const bool renews_sidecar = kind == Output::sidecar && path.extension() == ".uwt";
  if (is_input(path) && !renews_sidecar) fail("it is an input");
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
    fail("it is read-only");  // for root too
  if (access(path.c_str(), W_OK) != 0) fail_with_errno();
  if (kind != Output::binary && status.st_size > 0) refuse_to_replace_valuable(path, kind);
  return status;
}

// Only root may give a file away, and not every attribute is ours to set, so only the mode must
// carry over. It comes last, because a change of owner clears set-user-ID.
void inherit_attributes(int descriptor, const fs::path& old_path, Status old) {
  if (fchown(descriptor, -1, old.st_gid) != 0) old.st_mode &= ~S_ISGID;
  if (fchown(descriptor, old.st_uid, -1) != 0) old.st_mode &= ~S_ISUID;
  std::string names(std::max<ssize_t>(listxattr(old_path.c_str(), nullptr, 0), 0), '\0');
  listxattr(old_path.c_str(), names.data(), names.size());
  for (const char* name = names.c_str(); name < names.c_str() + names.size();
       name += std::strlen(name) + 1) {
    std::vector<char> value(XATTR_SIZE_MAX);
    const ssize_t size = getxattr(old_path.c_str(), name, value.data(), value.size());
    if (size >= 0) fsetxattr(descriptor, name, value.data(), size, 0);
  }
  if (fchmod(descriptor, old.st_mode & ALLPERMS) != 0 && errno != EPERM) fail_with_errno();
}

bool names_a_descriptor(const fs::path& path) {
  return fnmatch("/proc/*/fd/*", path.c_str(), 0) == 0;
}

// Where `path` leads, though nothing may be there yet. The links in /proc/PID/fd, which
// /dev/stdout is one of, stand for open files and not for names, so they are not followed.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;  // as in the kernel
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    const fs::path folder = fs::canonical(fs::absolute(path, error).parent_path(), error);
    if (error) fail("{}", error.message());
    path = folder / path.filename();
    if (names_a_descriptor(path) || !fs::is_symlink(path, error)) return path;
    path = folder / fs::read_symlink(path, error);
  }
  fail("its links make a loop");
}

bool is_open_as(const fs::path& path, int descriptor) {
  Status named{};
  Status opened{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

int open_stream(const fs::path& path) {
  // A pipe that nobody reads would block for ever, but its reader may still be starting.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  for (;;) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor >= 0) {
      fcntl(descriptor, F_SETFL, O_APPEND);
      return descriptor;
    }
    if (errno != ENXIO || !fs::is_fifo(path)) fail_with_errno();
    if (std::chrono::steady_clock::now() > deadline) fail("it is a pipe that nothing reads");
    std::this_thread::sleep_for(10ms);
  }
}

// Keeps two outputs from going to one place, for as long as it lives.
class Claim {
 public:
  explicit Claim(std::string place) : place_(std::move(place)) {
    const std::lock_guard lock(mutex_);
    if (!places_.insert(place_).second) fail("it is named for two outputs");
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    const std::lock_guard lock(mutex_);
    places_.erase(place_);
  }

 private:
  static inline std::mutex mutex_;
  static inline std::set<std::string> places_;
  std::string place_;
};

}  // namespace

struct OutputFile::Destination {
  Output kind;
  fs::path target;
  int descriptor = -1;
  bool owns_descriptor = false;
  std::optional<Claim> claim;
  std::optional<TemporaryFile> temporary;  // unless this is a stream

  ~Destination() {
    if (owns_descriptor) close(descriptor);
  }

  void open(const std::string& path, mode_t mode) {
    if (path == "-") return use_standard_output();
    target = follow_links(path);
    std::error_code ignored;
    const fs::file_status status = fs::status(target, ignored);
    // Renaming over the file behind `>>log` would lose what it holds, and all that follows.
    if (target != "/dev/null" && kind != Output::in_place) {
      if (is_open_as(target, STDOUT_FILENO)) return use_standard_output();
      if (is_open_as(target, STDERR_FILENO)) {
        descriptor = STDERR_FILENO;
        return;
      }
    }
    if (names_a_descriptor(target) || fs::is_fifo(status) || fs::is_character_file(status)) {
      if (fs::is_regular_file(status) && is_input(target)) fail("it is an input");
      descriptor = open_stream(target);
      owns_descriptor = true;
      return;
    }
    if (kind == Output::report) claim.emplace(target);
    // What replaces a private file must not be readable meanwhile.
    const bool replaces = check_replaceable(target, kind).has_value();
    descriptor = temporary.emplace(target.parent_path(), replaces ? 0600 : mode).descriptor();
  }

  void use_standard_output() {
    claim.emplace("-");
    std::error_code ignored;
    if (fs::is_regular_file("/dev/stdout", ignored) && is_input("/dev/stdout"))
      fail("it is an input");
    if (kind != Output::report && isatty(STDOUT_FILENO) != 0)
      fail("it is a terminal, and this output is not text");
    descriptor = STDOUT_FILENO;
    has_taken_standard_output = true;
    std::fflush(stdout);
  }
};

OutputFile::OutputFile(std::string path, Output kind, unsigned mode)
    : path_(std::move(path)), destination_(std::make_unique<Destination>()) {
  destination_->kind = kind;
  in_context(context(), [&] { destination_->open(path_, mode); });
}

OutputFile::~OutputFile() = default;

std::string OutputFile::context() const {
  return path_ == "-" ? "cannot write to standard output" : "cannot write " + path_;
}

bool OutputFile::is_standard_output() const { return destination_->descriptor == STDOUT_FILENO; }

void OutputFile::write(Bytes bytes) {
  const auto hidden = hide_progress_for(destination_->descriptor);
  while (!bytes.empty()) {
    const ssize_t written = ::write(destination_->descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      const std::string cause = std::generic_category().message(errno);
      fail("{}: {}", context(), cause);
    }
  }
}

void OutputFile::commit() {
  Destination& to = *destination_;
  if (!to.temporary) return;
  in_context(context(), [&] {
    // By now the file may have turned out to be an input, or have been made by somebody else.
    if (const std::optional<Status> old = check_replaceable(to.target, to.kind))
      inherit_attributes(to.descriptor, to.target, *old);
    to.temporary->rename_to(to.target);
  });
  to.temporary.reset();
  to.descriptor = -1;
}

void write_output(const std::string& path, Bytes contents, Output kind) {
  OutputFile file(path, kind);
  file.write(contents);
  file.commit();
}

void write_atomically(const std::string& path, Bytes contents) {
  write_output(path, contents, Output::in_place);
}

bool standard_output_is_taken() { return has_taken_standard_output; }

}  // namespace unspool
