// Work that other threads get on with while this one does something else.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "base/parallel.h"

namespace unspool {

// One thread adds tasks and waits for them. It is worker zero, as in parallel_for(). Tasks start in
// order, and those that have not started when the queue goes are dropped.
class TaskQueue {
 public:
  using Task = std::packaged_task<void(unsigned worker)>;

  std::shared_future<void> add(Task task);

  // Has as many threads take tasks, from now on, as could be busy.
  void call_helpers();

  // Runs tasks until that one is done, and throws what it threw.
  void wait_for(const std::shared_future<void>& done);

 private:
  bool run_next(unsigned worker);
  void serve(const std::stop_token& stop, unsigned worker);

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Task> waiting_;
  std::vector<std::jthread> helpers_;  // last, so that they stop first
};

}  // namespace unspool
