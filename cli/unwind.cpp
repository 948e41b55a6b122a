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
  for (const std::string& input : {data_file, options.runtime, options.stacks.modules.executable})
    refuse_to_overwrite(input, options.stacks.flame_graph);
  const auto layout =
      options.runtime.empty() ? nullptr : std::make_unique<Layout>(load_layout(options.runtime));
  allow_many_files();
  Modules modules(options.stacks.with_repair(TablePolicy::Repair::lazily));

  const std::optional<int> pipe =
      in_context(options.input, [&] { return open_pipe(options.input); });
  const File file = pipe ? File() : in_context(options.input, [&] { return map_file(data_file); });
  const bool is_core = has_elf_magic(file.bytes);
  StackOutput output(options.stacks, format,
                     is_core ? StackSummary::Origin::core : StackSummary::Origin::recording);
  const auto add = [&](const Stack& stack) { output.add(stack); };
  const uint64_t lost = in_context(options.input, [&]() -> uint64_t {
    if (pipe) return unwind_pipe(*pipe, modules, layout.get(), add);
    if (!is_core) return unwind_recording(file, modules, layout.get(), add);
    unwind_core(file, modules, layout.get(), add);
    return 0;
  });
  output.finish(modules, options.input, lost);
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
              {"--exe", &modules.executable, "The program, if it is not where it was", "ELF"},
              {"--sysroot", &modules.sysroot, "A copy of the other machine's files", "DIR"},
              {"--runtime", &options->runtime, "A layout of managed frames, or ark or ark-2025",
               "FILE"}} +
          options->stacks.options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
