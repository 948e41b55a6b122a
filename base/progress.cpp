#include "base/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <vector>

namespace unspool {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::seconds kSilence{1};
constexpr std::chrono::milliseconds kInterval{200};

// Workers take only this lock, so they go on while a write is blocked.
std::mutex work_mutex;
std::vector<const Progress*> counts;
std::string subject_now;

std::atomic<bool> has_display = false;
std::array<bool, STDERR_FILENO + 1> may_be_watched;
std::recursive_mutex terminal_mutex;
bool is_drawn = false;
Clock::time_point silent_since;

void draw(std::string_view line) {
  fmt::print(stderr, "\r\x1b[K{}", line);
  is_drawn = !line.empty();
}

bool can_redraw_lines() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

// A line that wraps could not be erased.
std::string status_line(std::string_view title, Clock::duration elapsed) {
  constexpr unsigned kUsualColumns = 80;
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  std::string line = fmt::format("{}: {} s", title, elapsed / std::chrono::seconds(1));
  const std::lock_guard lock(work_mutex);
  if (!counts.empty()) line += fmt::format(", {}%", counts.front()->percent());
  if (!subject_now.empty()) line += ", " + subject_now;
  std::ranges::replace_if(line, [](char each) { return each < ' ' || each > '~'; }, '?');
  return line.substr(0, (size.ws_col != 0 ? size.ws_col : kUsualColumns) - 1);
}

void keep_drawing(const std::stop_token& stop, const std::string& title) {
  const Clock::time_point start = Clock::now();
  std::condition_variable_any never;
  std::unique_lock lock(terminal_mutex);
  silent_since = start;
  while (!never.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    const bool is_in_background = foreground > 0 && foreground != getpgrp();
    if (Clock::now() - silent_since >= kSilence && !is_in_background)
      draw(status_line(title, Clock::now() - start));
  }
  if (is_drawn) draw("");
}

}  // namespace

Progress::Progress(uint64_t total) : total_(total) {
  if (!has_display) return;
  const std::lock_guard lock(work_mutex);
  counts.push_back(this);
}

Progress::~Progress() {
  if (!has_display) return;
  const std::lock_guard lock(work_mutex);
  std::erase(counts, this);
}

unsigned Progress::percent() const {
  return std::min<uint64_t>(done_, total_) * 100 / std::max<uint64_t>(total_, 1);
}

void set_progress_subject(std::string subject) {
  const std::lock_guard lock(work_mutex);
  subject_now = std::move(subject);
}

std::unique_lock<std::recursive_mutex> hide_progress_for(int descriptor) {
  if (!has_display || descriptor < 0 || descriptor > STDERR_FILENO || !may_be_watched[descriptor])
    return {};
  std::unique_lock lock(terminal_mutex);
  if (is_drawn) draw("");
  silent_since = Clock::now();
  return lock;
}

ProgressDisplay::ProgressDisplay(std::string title) {
  if (!can_redraw_lines()) return;
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    may_be_watched[descriptor] =
        isatty(descriptor) != 0 || (fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode));
  }
  try {
    drawer_ = std::jthread(keep_drawing, std::move(title));
    has_display = true;
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the work matters more
  }
}

ProgressDisplay::~ProgressDisplay() {
  drawer_ = {};
  has_display = false;
}

}  // namespace unspool
