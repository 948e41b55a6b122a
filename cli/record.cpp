#include "walker/live/record.h"

#include <unistd.h>

#include <thread>

#include "base/system.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/stacks.h"
#include "compiler/store.h"

namespace unspool::cli {
namespace {

// Just off a round number, so that it does not keep step with the command's own timers.
constexpr uint64_t kDefaultFrequency = 999;
constexpr uint64_t kMaxFrequency = 100'000;

struct Options {
  std::vector<std::string> command;
  std::optional<uint64_t> pid;
  std::optional<double> duration;
  std::optional<uint64_t> frequency;
  StackOptions stacks;
};

RecordOptions checked(const Options& options) {
  if (options.command.empty() == !options.pid) fail("give either a COMMAND, after --, or -p PID");
  if (options.pid && (*options.pid == 0 || !std::in_range<pid_t>(*options.pid)))
    fail("-p {} is not a process id", *options.pid);
  if (options.duration && !options.pid)
    fail("--duration goes with -p; to limit a command, run it under `timeout`");
  if (options.duration && !(*options.duration > 0)) fail("--duration must be more than 0 seconds");
  RecordOptions result{options.command, STDOUT_FILENO,
                       static_cast<uint32_t>(options.pid.value_or(0)),
                       options.duration ? Seconds(*options.duration) : Seconds::max(),
                       options.frequency.value_or(kDefaultFrequency)};
  if (result.frequency == 0 || result.frequency > kMaxFrequency)
    fail("-F must be from 1 to {}", kMaxFrequency);
  return result;
}

std::string describe(const RecordReport& report, bool is_attached) {
  const CopyCount& count = report.copies;
  if (count.samples() == 0) {
    const bool is_explained = report.is_partial || report.lost > 0;
    if (is_explained) return "";
    return fmt::format(
        "Only processor time is sampled, and no thread ran for a whole period.{}\n",
        is_attached
            ? " Children that the process already had are not sampled: attach to one of those."
            : "");
  }
  std::string text = fmt::format(
      "{} ({:.1f}%) took a copy of the stack", counted(count.copied(), "sample"),
      100.0 * static_cast<double>(count.copied()) / static_cast<double>(count.samples()));
  if (count.samples() > CopyCount::kRecent) {
    text += fmt::format("; {} of the last {}", count.recently_copied(),
                        counted(CopyCount::kRecent, "sample"));
  }
  return text + '\n';
}

Exit run(const Options& options, const std::string& format) {
  RecordOptions recording = checked(options);
  // Compiling on every core would take from the program the one that it is running on.
  if (thread_count() >= std::thread::hardware_concurrency())
    set_thread_count((thread_count() + 1) / 2);
  ModuleOptions finding = options.stacks.finding(format, TablePolicy::Repair::lazily);
  finding.search.is_live = true;
  // A store that fails later would cost the whole profile.
  if (const std::string& store = finding.tables.store; !store.empty()) {
    create_store(store);
    check_system_call(access(store.c_str(), W_OK), "write to the store " + store);
  }
  Modules modules(finding);
  StackWriter output(options.stacks.writing(format), StackSummary::Origin::live);
  if (output.takes_standard_output()) recording.command_output = STDERR_FILENO;
  const auto add = [&](const Stack& stack) { output.add(stack); };
  const auto forget_places = [&] { output.forget_places(); };
  const auto attached = [&](size_t threads) {
    fmt::print(stderr, "Sampling {} of process {}; Ctrl-C stops\n", counted(threads, "thread"),
               recording.pid);
  };
  const RecordReport report = record(recording, modules, {add, forget_places, attached});
  const std::string title =
      options.pid ? fmt::format("process {}", *options.pid) : options.command[0];
  finish_stacks(output, modules, title, {.lost = report.lost});
  std::fputs(describe(report, options.pid.has_value()).c_str(), stderr);
  return Exit::ok;
}

}  // namespace

Command record_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "record",
      .summary = "Sample the stacks of a command or a running process, with the eBPF unwinder",
      .example = "unspool record --flamegraph flames.svg -o stacks.txt -- make -j2",
      .formats = StackOptions::formats(),
      .options =
          std::vector<Option>{
              {"COMMAND", &options->command, "The command and its arguments, after --"},
              {"-p,--pid", &options->pid, "Attach to this running process, until Ctrl-C", "PID"},
              {"--duration", &options->duration, "With -p, stop after this long", "SECONDS"},
              {"-F,--frequency", &options->frequency, "Samples a second; the default is 999",
               "HZ"}} +
          options->stacks.options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
