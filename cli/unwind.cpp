#include "walker/replay/replay.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/stacks.h"
#include "base/system.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::string runtime;
  std::string event;
  StackOptions stacks;
};

// The descriptor to read, if the input cannot be mapped.
std::optional<int> open_pipe(const std::string& path) {
  std::error_code ignored;
  if (path == "-") return STDIN_FILENO;
  if (!std::filesystem::is_fifo(path, ignored)) return std::nullopt;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  check_system_call(descriptor, "open it");
  return descriptor;
}

// With --kcore, perf.data is a directory.
std::string data_file_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path / "data", ignored) ? path / "data" : path;
}

Exit run(const Options& options, const std::string& format) {
  const std::string data_file = data_file_of(options.input);
  note_input(data_file);
  const auto layout =
      options.runtime.empty() ? nullptr : std::make_unique<Layout>(load_layout(options.runtime));
  allow_many_files();
  ModuleOptions finding = options.stacks.with_repair(TablePolicy::Repair::lazily);
  if (options.input != "-") finding.search.folder = std::filesystem::absolute(options.input).parent_path();
  Modules modules(finding);

  const std::optional<int> pipe =
      in_context(options.input, [&] { return open_pipe(options.input); });
  const File file = pipe ? File() : in_context(options.input, [&] { return map_file(data_file); });
  const bool is_core = has_elf_magic(file.bytes);
  StackOutput output(options.stacks, format,
                     is_core ? StackSummary::Origin::core : StackSummary::Origin::recording);
  const auto add = [&](const Stack& stack) { output.add(stack); };
  const ReplayOptions replay{layout.get(), options.event, options.event.empty() && output.shows_every_event()};
  const SamplingReport report = in_context(options.input, [&] {
    if (pipe) return unwind_pipe(*pipe, modules, replay, add);
    if (!is_core) return unwind_recording(file, modules, replay, add);
    unwind_core(file, modules, replay, add);
    return SamplingReport();
  });
  output.finish(modules, options.input, report);
  return Exit::ok;
}

}  // namespace

Command unwind_command() {
  const auto options = std::make_shared<Options>();
  ModuleOptions& modules = options->stacks.modules;
  return {
      .name = "unwind",
      .summary = "Print the stacks of a perf recording or a core",
      .example = "unspool unwind perf.data --format folded --flamegraph flames.svg",
      .formats = {"text", "json", "folded"},
      .options =
          std::vector<Option>{
              {"INPUT",
               &options->input,
               "perf.data, a core, or - for `perf record -o -`",
               "",
               {},
               true},
              {"--exe", &modules.search.executables, "A program or library that is not where it was", "ELF"},
              {"--sysroot", &modules.search.sysroot, "A copy of the other machine's files", "DIR"},
              {"--event", &options->event, "Show only this event of the recording", "NAME"},
              {"--runtime", &options->runtime, "A layout of managed frames, or ark or ark-2025",
               "FILE"}} +
          options->stacks.options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
