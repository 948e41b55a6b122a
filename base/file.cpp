#include "base/file.h"

#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <set>

namespace unspool {
namespace {

namespace fs = std::filesystem;
using Region = llvm::sys::fs::mapped_file_region;

struct Mapping {
  int descriptor = -1;
  Region region;

  ~Mapping() { close(descriptor); }
};

// A deleted file's inode is soon used again, which the time tells.
using Identity = std::tuple<dev_t, ino_t, time_t, long>;

std::optional<Identity> identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Identity(status.st_dev, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::mutex inputs_mutex;
std::set<Identity> inputs;

}  // namespace

void note_input(const std::string& path) {
  const std::optional<Identity> identity = identity_of(path);
  const std::lock_guard lock(inputs_mutex);
  if (identity) inputs.insert(*identity);
}

bool is_input(const std::string& path) {
  const std::optional<Identity> identity = identity_of(path);
  const std::lock_guard lock(inputs_mutex);
  return identity && inputs.contains(*identity);
}

File map_file(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("{}", error.message());
  if (fs::is_directory(status)) fail("is a directory");
  // A pipe or a device may block, or never end.
  if (!fs::is_regular_file(status)) fail("is not a regular file");
  note_input(path);

  const auto mapping = std::make_shared<Mapping>();
  error = llvm::sys::fs::openFileForRead(path, mapping->descriptor);
  const uint64_t size = error ? 0 : lseek(mapping->descriptor, 0, SEEK_END);
  if (size != 0) mapping->region = {mapping->descriptor, Region::readonly, size, 0, error};
  if (error) fail("{}", error.message());
  const auto* first =
      size == 0 ? nullptr : reinterpret_cast<const uint8_t*>(mapping->region.const_data());
  return {path, {first, size}, mapping, mapping->descriptor};
}

Bytes File::fetch(Bytes part, std::span<uint8_t> buffer) const {
  if (descriptor < 0) return part;
  const ssize_t size = pread(descriptor, buffer.data(), std::min(part.size(), buffer.size()),
                             part.data() - bytes.data());
  return buffer.first(std::max<ssize_t>(size, 0));
}

}  // namespace unspool
