#pragma once

#include <llvm/Support/FileSystem.h>

#include <optional>

#include "base/bytes.h"

namespace unspool {

// A file that is written under another name, and takes the place of `path` only on commit().
// Every method throws if it cannot do its part.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(Bytes bytes);
  void commit();

 private:
  [[noreturn]] void refuse(const std::string& cause) const;

  std::string path_;
  std::string target_;                                // that links lead to
  std::optional<llvm::sys::fs::TempFile> temporary_;  // none for /dev/null
};

}  // namespace unspool
