#include "base/parallel.h"

#include <llvm/Support/Parallel.h>

#include <atomic>
#include <exception>
#include <mutex>

namespace unspool {

void set_thread_count(unsigned count) {
  llvm::parallel::strategy = llvm::hardware_concurrency(count);
}

unsigned thread_count() { return llvm::parallel::strategy.compute_thread_count(); }

void parallel_for(size_t count, FunctionRef<void(size_t, unsigned)> task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t first_failed = count;
  std::exception_ptr failure;

  const auto work = [&](size_t worker) {
    for (size_t index = next++; index < count; index = next++) {
      try {
        task(index, worker);
      } catch (...) {
        const std::lock_guard lock(mutex);
        next = count;
        if (index > first_failed) continue;
        first_failed = index;
        failure = std::current_exception();
      }
    }
  };
  // A lone task stays on this thread, so that loops inside it can use the pool.
  if (count <= 1) {
    work(0);
  } else {
    llvm::parallelFor(0, std::min<size_t>(count, thread_count()), work);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace unspool
