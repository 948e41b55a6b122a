#include "base/file.h"

#include <llvm/Support/FileSystem.h>
#include <unistd.h>

#include <filesystem>

namespace unspool {
namespace {

namespace fs = std::filesystem;
using Region = llvm::sys::fs::mapped_file_region;

struct Mapping {
  int descriptor = -1;
  Region region;

  ~Mapping() { close(descriptor); }
};

}  // namespace

File map_file(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("{}", error.message());
  if (fs::is_directory(status)) fail("is a directory");
  // A pipe or a device may block, or never end.
  if (!fs::is_regular_file(status)) fail("is not a regular file");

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
