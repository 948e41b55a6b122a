// One line on a terminal's standard error that says how far the work has got.
//
// Any loop may count its work, at next to no cost. A thread of the display draws the line, once the
// program has been silent for a second.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <thread>

namespace unspool {

// While it lasts, the line has the share of `total` that is done. If several last, it has that of
// the first.
class Progress {
 public:
  explicit Progress(uint64_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  void advance(uint64_t amount = 1) { done_.fetch_add(amount, std::memory_order_relaxed); }
  unsigned percent() const;

 private:
  uint64_t total_;
  std::atomic<uint64_t> done_ = 0;
};

// What is being worked on, such as a file's name.
void set_progress_subject(std::string subject);

// To be held while `descriptor` is written or waited for. If a person may be at its other end, as
// at a terminal or a pager, the line is erased and stays away.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hide_progress_for(int descriptor);

class ProgressDisplay {
 public:
  // Does nothing unless standard error is a terminal.
  explicit ProgressDisplay(std::string title);
  ~ProgressDisplay();

 private:
  std::jthread drawer_;
};

}  // namespace unspool
