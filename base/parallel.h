#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace unspool {

template <class Signature>
using FunctionRef = llvm::function_ref<Signature>;

// Call before any parallel work. Zero means every core.
void set_thread_count(unsigned count);
unsigned thread_count();

// Runs `task(index, worker)` for each index below `count`, in any order. No two tasks with the
// same `worker`, which is below thread_count(), run at once. If tasks throw, the error of the
// lowest index is thrown here. A loop inside a task runs on that task's thread.
void parallel_for(size_t count, FunctionRef<void(size_t index, unsigned worker)> task);

// Scratch space for each worker of a parallel loop, made on first use.
template <class T>
class PerWorker {
 public:
  template <class... Args>
  T& get(unsigned worker, Args&&... args) {
    if (!items_[worker]) items_[worker] = std::make_unique<T>(std::forward<Args>(args)...);
    return *items_[worker];
  }

 private:
  std::vector<std::unique_ptr<T>> items_{thread_count()};
};

}  // namespace unspool
