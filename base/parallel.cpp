// Threads take indices from one counter until it runs out. They are started for each loop, since
// most runs have few loops. A failure stops the taking, and every lower index has been taken by
// then, so the error that is thrown does not depend on the number of threads.
#include "base/parallel.h"

#include <llvm/Support/Parallel.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "base/progress.h"

namespace unspool {
namespace {

thread_local bool is_in_loop = false;

}  // namespace

void set_thread_count(unsigned count) {
  llvm::parallel::strategy = llvm::hardware_concurrency(count);
}

unsigned thread_count() { return llvm::parallel::strategy.compute_thread_count(); }

void parallel_for(size_t count, FunctionRef<void(size_t, unsigned)> task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t first_failed = count;
  std::exception_ptr failure;
  std::optional<Progress> progress;

  const auto work = [&](size_t worker) {
    for (size_t index = next++; index < count; index = next++) {
      try {
        task(index, worker);
        if (progress) progress->advance();
      } catch (...) {
        const std::lock_guard lock(mutex);
        next = count;
        if (index > first_failed) continue;
        first_failed = index;
        failure = std::current_exception();
      }
    }
  };
  // A lone task stays on this thread, so that loops inside it can have the others.
  if (count <= 1 || is_in_loop) {
    work(0);
  } else {
    progress.emplace(count);
    // This thread starts at once, and the others join in as they come up.
    const auto take_part = [&](size_t worker) {
      is_in_loop = true;
      work(worker);
      is_in_loop = false;
    };
    std::vector<std::jthread> helpers;
    const size_t worker_count = std::min<size_t>(count, thread_count());
    try {
      for (size_t worker = 1; worker < worker_count && next < count; ++worker)
        helpers.emplace_back(take_part, worker);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    take_part(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace unspool
