// The execution oracle, which docs/oracle.md explains: `record` runs a program and writes a trace,
// and `judge` holds an unspool program to traces.
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/text.h"
#include "oracle/judge/report.h"
#include "oracle/run.h"

namespace unspool::oracle {
namespace {

using Files = std::map<std::string, Evidence>;

uint64_t weigh_trace(const std::string& path, const ProgramUnderTest& program,
                     const llvm::Regex& only, Files& files) {
  Replay replay(map_file(path));
  std::vector<Evidence*> evidence(replay.files().size());  // null for a file that is left out
  for (size_t i = 0; i < evidence.size(); ++i) {
    const std::string& file = replay.files()[i];
    if (!only.match(file)) continue;
    in_context(file, [&] { evidence[i] = &files.try_emplace(file, file, program).first->second; });
  }
  const std::string name = std::filesystem::path(path).stem();
  replay.for_each_state([&](const State& state) {
    if (Evidence* file = evidence[replay.sites()[state.site].file])
      file->weigh(replay, state, name);
  });
  for (auto& [unused, file] : files) file.forget_rows();
  return replay.instructions();
}

bool judge_traces(const std::vector<std::string>& traces, const ProgramUnderTest& program,
                  const llvm::Regex& only, const ReportOptions& options) {
  if (!only.isValid()) fail("--only: not a regular expression");
  Files files;
  uint64_t instructions = 0;
  for (const std::string& path : traces)
    instructions += in_context(path, [&] { return weigh_trace(path, program, only, files); });
  if (files.empty()) fail("no instruction of any file was run");
  std::vector<const Evidence*> evidence;
  for (const auto& [path, file] : files) evidence.push_back(&file);
  const bool has_faults = print_report(evidence, options);
  fmt::print("{} in {}, through {}\n", counted(instructions, "instruction"),
             counted(traces.size(), "trace"), counted(files.size(), "file"));
  return has_faults;
}

int run_command(int argc, char** argv) {
  CLI::App app("Holds unspool's verdicts, repairs and steps to what programs really do");
  app.require_subcommand(1);

  Run run;
  CLI::App* recording = app.add_subcommand("record", "Run a program under qemu, and write a trace");
  recording->add_option("-o,--output", run.trace, "The trace")->required();
  recording->add_option("--sysroot", run.sysroot, "Where its dynamic linker and libraries are");
  recording->add_option("--cpu", run.cpu, "qemu's name of the processor");
  recording->add_option("--env", run.environment, "NAME=VALUE for the program")
      ->allow_extra_args(false);
  recording->add_option("--limit", run.limit, "Stop after this many instructions");
  recording->add_option("command", run.command, "The program and its arguments, after --")
      ->required();

  std::vector<std::string> traces;
  std::string program = UNSPOOL_PROGRAM;
  std::string cache = "oracle-cache";
  std::string only = ".";
  std::vector<std::string> shown;
  const std::vector<std::string> kinds(kKindNames.begin(), kKindNames.end());
  ReportOptions options;
  CLI::App* judging = app.add_subcommand("judge", "Report faults. Exit 1 if there is one");
  judging->add_option("traces", traces)->required();
  judging->add_option("--unspool", program, "The program under test")->capture_default_str();
  judging->add_option("--cache", cache, "A directory for its answers")->capture_default_str();
  judging->add_option("--only", only, "A regular expression for the paths of the files to judge");
  judging->add_option("--show", shown, "The kinds to list, in place of the faults")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(kinds));
  judging->add_option("--functions", options.functions, "How many to list of a kind, in a file")
      ->capture_default_str();
  judging->add_option("--addresses", options.addresses, "How many to list in a function")
      ->capture_default_str();
  judging->add_flag("--by-file", options.by_file, "Give totals for each file");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (recording->parsed()) record(run);
  for (size_t index = 0; index < kinds.size(); ++index) {
    const auto kind = static_cast<Kind>(index);
    if (shown.empty() ? is_fault(kind) : std::ranges::count(shown, kinds[index]) > 0)
      options.kinds.insert(kind);
  }
  return judge_traces(traces, ProgramUnderTest(program, cache), llvm::Regex(only), options) ? 1 : 0;
}

}  // namespace
}  // namespace unspool::oracle

int main(int argc, char** argv) {
  try {
    return unspool::oracle::run_command(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "unspool_oracle: error: " << error.what() << '\n';
    return 2;
  }
}
