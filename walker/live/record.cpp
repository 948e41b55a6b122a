// One walk, begun in the kernel. The kernel goes as far as its tables do, and hands over the rest
// with a copy of the stack. No process is ever held.
//
// This thread only empties the kernel's buffers, so it is always prompt. Another finishes the
// stacks, which may mean compiling a table for a second, and teaches the kernel what it lacked.
#include "walker/live/record.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "walker/live/command.h"
#include "walker/live/finisher.h"

namespace unspool {
namespace {

constexpr uint64_t kArenaSize = 32 << 20;
constexpr size_t kLargestBacklog = 256 << 20;
constexpr int kNiceness = -10;

// How often the buffers are read: while code comes and goes, and otherwise.
constexpr std::chrono::milliseconds kBusyWait{10};
constexpr std::chrono::milliseconds kQuietWait{100};

// The first tables are compiled only after this, so as not to compete with a program's start.
constexpr std::chrono::milliseconds kHeadStart{50};

// Gives rounds to a Finisher, on a thread of its own.
class Backlog {
 public:
  explicit Backlog(Finisher& finisher)
      : done_(std::async(std::launch::async, [this, &finisher] { work(finisher); })) {}
  Backlog(const Backlog&) = delete;
  ~Backlog() { close(); }

  size_t room() const { return kLargestBacklog - std::min<size_t>(bytes_, kLargestBacklog); }

  // Both throw what the Finisher has.
  void add(Round round) {
    if (done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) done_.get();
    if (round.items.empty()) return;
    bytes_ += round.bytes;
    std::unique_lock lock(mutex_);
    rounds_.push_back(std::move(round));
    lock.unlock();
    changed_.notify_one();
  }
  void finish() {
    close();
    done_.get();
  }

 private:
  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_one();
  }

  void work(Finisher& finisher) {
    for (std::chrono::nanoseconds pause = kHeadStart;;) {
      std::unique_lock lock(mutex_);
      if (pause.count() > 0) changed_.wait_for(lock, pause, [&] { return is_closed_; });
      changed_.wait(lock, [&] { return is_closed_ || !rounds_.empty(); });
      if (rounds_.empty()) return;
      const std::vector<Round> rounds = std::exchange(rounds_, {});
      lock.unlock();
      pause = finisher.play(rounds);
      for (const Round& round : rounds) bytes_ -= round.bytes;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Round> rounds_;
  std::atomic<size_t> bytes_ = 0;
  bool is_closed_ = false;
  std::future<void> done_;
};

// It can be read once the process has ended.
Descriptor open_process(uint32_t pid) {
  Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (process.get() >= 0) return process;
  const int cause = errno;
  if (const std::string owner = status_field(pid, "Tgid");
      !owner.empty() && owner != std::to_string(pid))
    fail("{} is a thread of process {}; give -p that", pid, owner);
  fail("cannot attach to {}: {}", pid, std::generic_category().message(cause));
}

bool has_ended(const Descriptor& process) {
  pollfd watched{process.get(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

std::string describe_failure(const std::string& command, int status) {
  return WIFEXITED(status) ? fmt::format("{} exited with {}", command, WEXITSTATUS(status))
                           : fmt::format("{} was ended by signal {}", command, WTERMSIG(status));
}

// Each thread has a timer of its own, so what it runs after its last whole period is never sampled.
void warn_of_missed_time(Modules& modules, uint64_t samples, uint64_t nanoseconds,
                         uint64_t period) {
  constexpr uint64_t kFewPeriods = 20;
  constexpr uint64_t kShortestSurePeriod = 50'000;
  const uint64_t periods = nanoseconds / period;
  if (samples + kFewPeriods > periods || samples * 10 > periods * 9) return;
  modules.warn(fmt::format(
      "the samples cover only {}% of {:.2f} s of processor time, so shares are skewed: {}",
      100 * samples / periods, Seconds(std::chrono::nanoseconds(nanoseconds)).count(),
      period < kShortestSurePeriod
          ? "the timer cannot keep up; lower -F"
          : "threads and processes that run for about a period or less are missed; raise -F"));
}

// `start` sets the sampler going. The recording ends when `time_left` says that there is none.
RecordReport sample(const RecordOptions& options, Modules& modules, RecordSink sink,
                    const Descriptor& process, FunctionRef<void(Sampler&, Reader&)> start,
                    FunctionRef<Seconds()> time_left) {
  const uint64_t period = std::nano::den / options.frequency;
  allow_many_files();
  KernelNames kernel("");
  [[maybe_unused]] const std::future<Descriptor> idle_event = open_idle_event();
  StagedUnwinder unwinder(kArenaSize);
  Sampler sampler(options.frequency, unwinder.program_descriptor());
  const BusErrorGuard guard;
  Reader reader(unwinder.samples(), sampler);
  Finisher finisher(unwinder, modules, kernel, period, sink);
  Backlog backlog(finisher);
  // A short-lived process takes its files with it. This is for one thread, and needs no success.
  setpriority(PRIO_PROCESS, 0, kNiceness);
  start(sampler, reader);
  const std::array watched{process.get(), unwinder.samples().stacks_descriptor(),
                           unwinder.samples().copies_descriptor()};
  for (Seconds left = time_left(); left.count() > 0; left = time_left()) {
    Round round = reader.read(backlog.room());
    const bool is_busy = round.is_busy;
    backlog.add(std::move(round));
    sampler.wait(watched, std::chrono::ceil<std::chrono::milliseconds>(
                              std::min<Seconds>(left, is_busy ? kBusyWait : kQuietWait)));
  }
  const uint64_t nanoseconds = sampler.stop();
  backlog.add(reader.read(backlog.room()));
  backlog.finish();
  const std::vector<std::string> running = finisher.running();
  const bool has_orphans = !options.command.empty() && !running.empty();
  if (has_orphans) {
    modules.warn(
        fmt::format("the recording ended with the command, which left {} running, such as {}",
                    running.size() == 1 ? "1 process" : fmt::format("{} processes", running.size()),
                    running[0]));
  }
  finisher.finish();
  warn_of_missed_time(modules, finisher.copies().samples() + reader.lost_samples(), nanoseconds,
                      period);
  if (reader.has_lost_events())
    modules.warn(
        "the kernel dropped some changes of mappings, so the samples of that time count as lost");
  return {reader.lost_samples(), finisher.copies(), finisher.was_refused() || has_orphans};
}

RecordReport record_command(const RecordOptions& options, Modules& modules, RecordSink sink) {
  ChildCommand child(options.command, options.command_output);
  const auto start = [&](Sampler& sampler, Reader& reader) {
    sampler.start_at_exec(child.pid());
    reader.note_birth(child.pid());
    child.start();
  };
  const RecordReport report = sample(options, modules, sink, open_process(child.pid()), start,
                                     [&] { return child.status() ? Seconds() : Seconds::max(); });
  if (*child.status() != 0) modules.warn(describe_failure(options.command[0], *child.status()));
  return report;
}

std::atomic<bool> was_interrupted = false;

RecordReport record_process(const RecordOptions& options, Modules& modules, RecordSink sink) {
  using Clock = std::chrono::steady_clock;
  if (!has_own_proc()) fail("-p needs the /proc of this PID namespace; mount it");
  if (std::cmp_equal(options.pid, getpid())) fail("cannot attach to itself");
  const Descriptor process = open_process(options.pid);
  SignalScope signals;
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP})
    signals.handle(signal, [](int) { was_interrupted = true; });
  Clock::time_point began;
  const auto start = [&](Sampler& sampler, Reader& /*reader*/) {
    sink.attached(sampler.attach(options.pid));
    began = Clock::now();
  };
  return sample(options, modules, sink, process, start, [&] {
    const bool is_over = was_interrupted || has_ended(process);
    const Seconds left = is_over ? Seconds() : options.duration - Seconds(Clock::now() - began);
    if (left.count() <= 0) signals.restore();
    return left;
  });
}

}  // namespace

RecordReport record(const RecordOptions& options, Modules& modules, RecordSink sink) {
  if (const std::string missing = missing_bpf_privileges(); !missing.empty()) {
    fail("{}; without them, use `perf record --call-graph dwarf` and `unspool unwind`", missing);
  }
  return options.command.empty() ? record_process(options, modules, sink)
                                 : record_command(options, modules, sink);
}

}  // namespace unspool
