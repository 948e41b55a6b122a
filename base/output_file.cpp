#include "base/output_file.h"

#include <unistd.h>

#include <filesystem>

#include "base/file.h"

namespace unspool {

namespace fs = std::filesystem;

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_ == "/dev/null") return;

  // Renaming replaces whatever has the name, so go through links and keep off devices.
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path_, error);
  if (error) refuse(error.message());
  if (fs::exists(target, error) && !fs::is_regular_file(target, error))
    refuse("it is not a regular file");
  target_ = target;

  auto made = llvm::sys::fs::TempFile::create((target.parent_path() / ".unspool-%%%%%%%%").c_str());
  if (!made) refuse(toString(made.takeError()));
  temporary_ = std::move(*made);
}

OutputFile::~OutputFile() {
  if (temporary_) consumeError(temporary_->discard());
}

void OutputFile::refuse(const std::string& cause) const {
  fail("cannot write {}: {}", path_, cause);
}

void OutputFile::write(Bytes bytes) {
  if (!temporary_) return;
  llvm::raw_fd_ostream stream(temporary_->FD, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << as_text(bytes);
  const std::error_code error = stream.error();
  stream.clear_error();
  if (error) refuse(error.message());
}

void OutputFile::commit() {
  if (!temporary_) return;
  // A network file system may tell that its disk is full only when a descriptor is closed.
  if (close(dup(temporary_->FD)) != 0) refuse(std::generic_category().message(errno));
  std::error_code error;
  fs::rename(temporary_->TmpName, target_, error);
  if (error) refuse(error.message());
  consumeError(temporary_->keep());
  temporary_.reset();
}

void write_atomically(const std::string& path, Bytes contents) {
  OutputFile file(path);
  file.write(contents);
  file.commit();
}

}  // namespace unspool
