// LLVM's TempFile would do, but it takes over signals that the user has ignored, as with nohup,
// and misses SIGPIPE. This handles only signals that were going to kill the process anyway.
#include "base/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>
#include <random>
#include <utility>

#include "base/error.h"

namespace unspool {
namespace {

// A handler can take no lock, so the names stand in a fixed table. Each thread writes one at a
// time.
constexpr size_t kMostFilesAtOnce = 2048;
std::array<std::atomic<const char*>, kMostFilesAtOnce> listed_files;
pid_t listing_process = 0;

void remove_files_and_die(int signal) {
  // A child has this handler too, between fork and exec.
  if (getpid() == listing_process) {
    for (std::atomic<const char*>& listing : listed_files) {
      if (const char* path = listing.exchange(nullptr)) unlink(path);
    }
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

void handle_fatal_signals() {
  listing_process = getpid();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2,
                           SIGXCPU, SIGXFSZ, SIGABRT, SIGBUS, SIGSEGV, SIGILL, SIGFPE}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_files_and_die;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

std::atomic<const char*>* list_file(const char* path) {
  static std::once_flag handled;
  std::call_once(handled, handle_fatal_signals);
  for (std::atomic<const char*>& listing : listed_files) {
    const char* vacant = nullptr;
    if (listing.compare_exchange_strong(vacant, path)) return &listing;
  }
  fail("more than {} files are being written at once", kMostFilesAtOnce);
}

std::string random_name() {
  std::random_device random;
  return fmt::format(".unspool-{:08x}{:08x}", random(), random());
}

}  // namespace

TemporaryFile::TemporaryFile(const std::string& directory, mode_t mode)
    : path_(directory + "/" + random_name()), listing_(list_file(path_.c_str())) {
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ >= 0) return;
  forget();
  fail_with_errno();
}

TemporaryFile::~TemporaryFile() {
  close(descriptor_);
  if (listing_ == nullptr) return;
  unlink(path_.c_str());
  forget();
}

void TemporaryFile::rename_to(const std::string& path) {
  // A network file system may tell that its disk is full only when a descriptor is closed.
  if (close(dup(descriptor_)) != 0 || rename(path_.c_str(), path.c_str()) != 0) fail_with_errno();
  forget();
}

void TemporaryFile::forget() {
  const bool handler_has_it = std::exchange(listing_, nullptr)->exchange(nullptr) == nullptr;
  // Then another thread is ending the process, and path_ must last until it has.
  if (handler_has_it) pause();
}

}  // namespace unspool
