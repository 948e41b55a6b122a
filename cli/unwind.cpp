#include "walker/replay/replay.h"

#include <llvm/Support/BuryPointer.h>

#include <filesystem>

#include "base/system.h"
#include "cli/heap.h"
#include "cli/inputs.h"
#include "cli/stacks.h"
#include "formats/process/input.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::string runtime;
  ReplayOptions replay;
  StackOptions stacks;
};

Exit run(const Options& options, const std::string& format) {
  const auto layout =
      options.runtime.empty() ? nullptr : std::make_unique<Layout>(load_layout(options.runtime));
  allow_many_files();
  ModuleOptions finding = options.stacks.finding(format, TablePolicy::Repair::lazily);
  if (options.input != "-")
    finding.search.folder = std::filesystem::absolute(options.input).parent_path();
  finding.tables.needs_whole_tables = !finding.tables.store.empty();
  // To take them apart would take a twentieth of the run, and the process is about to end.
  Modules& modules = *new Modules(finding);
  llvm::BuryPointer(&modules);

  const ProcessInput input =
      in_context(options.input, [&] { return open_process_input(options.input); });
  const bool is_core = has_elf_magic(input.file.bytes);
  if (!is_core) prepare_large_heap();
  const WriterOptions writing = options.stacks.writing(format);
  StackWriter writer(writing,
                     is_core ? StackSummary::Origin::core : StackSummary::Origin::recording);
  const auto add = [&](const Stack& stack) { writer.add(stack); };
  ReplayOptions replay = options.replay;
  replay.layout = layout.get();
  replay.wants_all_events = replay.event.empty() && shows_every_event(writing.format);
  const SamplingReport report = in_context(options.input, [&] {
    if (input.is_pipe()) return unwind_pipe(input.pipe.get(), modules, replay, add);
    if (!is_core) return unwind_recording(input.file, modules, replay, add);
    unwind_core(input.file, modules, replay, add);
    return SamplingReport();
  });
  finish_stacks(writer, modules, options.input, report);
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
      .formats = StackOptions::formats(),
      .options =
          std::vector<Option>{
              {"INPUT",
               &options->input,
               "perf.data or a core, perhaps compressed, or - for standard input",
               "",
               {},
               true},
              {"--exe", &modules.search.executables,
               "A program or library that is not where it was", "ELF"},
              {"--sysroot", &modules.search.sysroot, "A copy of the other machine's files", "DIR"},
              {"--event", &options->replay.event, "Show only this event of the recording", "NAME"},
              {"--kallsyms", &options->replay.kallsyms,
               "A copy of the recorded machine's /proc/kallsyms", "FILE"},
              {"--runtime", &options->runtime, "A layout of managed frames, or ark or ark-2025",
               "FILE"}} +
          options->stacks.options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
