#include "walker/live/record.h"

#include <unistd.h>

#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/stacks.h"

namespace unspool::cli {
namespace {

// Just off a round number, so that it does not keep step with the command's own timers.
constexpr uint64_t kDefaultFrequency = 999;
constexpr uint64_t kMaxFrequency = 100'000;

struct Options {
  std::vector<std::string> command;
  std::optional<uint64_t> frequency;
  StackOptions stacks;
};

Exit run(const Options& options, const std::string& format) {
  const uint64_t frequency = options.frequency.value_or(kDefaultFrequency);
  if (frequency == 0 || frequency > kMaxFrequency) fail("-F must be from 1 to {}", kMaxFrequency);
  ModuleOptions finding = options.stacks.finding(format, TablePolicy::Repair::at_once);
  finding.search.is_live = true;
  Modules modules(finding);
  StackWriter output(options.stacks.writing(format), StackSummary::Origin::live);
  const int command_output = output.takes_standard_output() ? STDERR_FILENO : STDOUT_FILENO;
  const uint64_t lost = record({options.command, frequency, command_output}, modules,
                               [&](const Stack& stack) { output.add(stack); });
  finish_stacks(output, modules, options.command[0], {.lost = lost});

  return Exit::ok;
}

}  // namespace

Command record_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "record",
      .summary = "Run a command, and sample its stacks with the eBPF unwinder",
      .example = "unspool record --flamegraph flames.svg -o stacks.txt -- make -j2",
      .formats = StackOptions::formats(),
      .options = std::vector<Option>{{"COMMAND",
                                      &options->command,
                                      "The command and its arguments, after --",
                                      "",
                                      {},
                                      true},
                                     {"-F,--frequency", &options->frequency,
                                      "Samples a second; the default is 999", "HZ"}} +
                 options->stacks.options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
