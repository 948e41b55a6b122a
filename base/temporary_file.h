#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

namespace unspool {

// A new file, ".unspool-*", that is removed when this ends or a signal kills the process.
class TemporaryFile {
 public:
  TemporaryFile(const std::string& directory, mode_t mode);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  int descriptor() const { return descriptor_; }

  // Keeps the file, in place of whatever has this name.
  void rename_to(const std::string& path);

 private:
  void forget();

  std::string path_;
  int descriptor_ = -1;
  std::atomic<const char*>* listing_ = nullptr;  // where the signal handler finds path_
};

}  // namespace unspool
