#include "walker/walk/task_queue.h"

namespace unspool {

std::shared_future<void> TaskQueue::add(Task task) {
  std::shared_future<void> done = task.get_future();
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(task));
  has_work_.notify_one();
  return done;
}

void TaskQueue::call_helpers() try {
  const std::lock_guard lock(mutex_);
  for (unsigned worker = helpers_.size() + 1; worker <= waiting_.size() && worker < thread_count();
       ++worker)
    helpers_.emplace_back([this, worker](const std::stop_token& stop) { serve(stop, worker); });
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
}

bool TaskQueue::run_next(unsigned worker) {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) return false;
  Task task = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  task(worker);
  return true;
}

void TaskQueue::serve(const std::stop_token& stop, unsigned worker) {
  while (!stop.stop_requested()) {
    if (run_next(worker)) continue;
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, stop, [&] { return !waiting_.empty(); });
  }
}

void TaskQueue::wait_for(const std::shared_future<void>& done) {
  while (done.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    if (!run_next(0)) break;
  }
  done.get();
}

}  // namespace unspool
