#include "fix/fix.h"

#include <filesystem>

#include "base/output_file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "report/fix/leftovers.h"

namespace unspool::cli {
namespace {

namespace fs = std::filesystem;

struct Options {
  std::vector<std::string> sources;
  std::vector<std::string> compiler;
  std::vector<std::string> also_editable;
  std::string build_directory;
  bool in_place = false;
};

// No file is replaced until all have been written.
void write_in_place(const Sources& sources) {
  std::deque<OutputFile> outputs;
  for (const SourceText& file : sources.opened()) {
    if (!file.is_changed()) continue;
    if (as_text(map_file(file.path()).bytes) != file.original())
      fail("{} has changed since it was read, so nothing was written", file.path());
    outputs.emplace_back(file.path(), Output::in_place).write(bytes_of(file.text()));
  }
  for (OutputFile& output : outputs) output.commit();
}

// No tool applies a patch to a file above its directory. So this is the working directory, or the
// nearest above it that has every edited file.
fs::path directory_of_patch(const Sources& sources) {
  fs::path directory = canonical_path(".");
  for (const SourceText& file : sources.opened()) {
    const fs::path path = canonical_path(file.path());
    while (file.is_changed() && *path.lexically_relative(directory).begin() == "..")
      directory = directory.parent_path();
  }
  return directory;
}

void print_patch(const Sources& sources, const std::string& format) {
  const std::string directory = directory_of_patch(sources);
  if (format == "text" && directory != canonical_path("."))
    print_aside(fmt::format("apply the patch in {}\n", printable(directory)));
  for (const SourceText& file : sources.opened()) {
    if (file.is_changed())
      print(format == "json" ? as_json(file, directory) : file.unified_diff(directory));
  }
}

Exit run(const Options& options, const std::string& format) {
  if (!options.build_directory.empty() && !options.compiler.empty())
    fail("give either -p or a compiler, not both");
  std::optional<CompileDatabase> database;
  if (!options.build_directory.empty()) database.emplace(options.build_directory);
  for (const std::string& path : options.also_editable) {
    if (std::error_code ignored; !fs::exists(path, ignored))
      fail("--edit {}: no such file or directory", path);
  }
  std::vector<FixJob> jobs;
  std::set<std::string> named;
  Exit exit = Exit::ok;
  for (const std::string& source : options.sources) {
    try {
      map_file(source);
      if (!named.insert(canonical_path(source)).second) continue;
      for (AssembleCommand& command :
           database ? database->commands_for(source)
                    : std::vector{AssembleCommand(options.compiler, ".", source)})
        jobs.push_back({source, std::move(command)});
    } catch (const Error& error) {
      print_error(fmt::format("{}: {}", source, error.what()));
      exit = Exit::bad_input;
    }
  }

  std::vector<std::string> editable = options.also_editable;
  for (const FixJob& job : jobs) editable.push_back(job.source);
  Sources sources(editable);
  const std::vector<FixReport> reports = fix_sources(sources, jobs);
  if (options.in_place) write_in_place(sources);
  for (const FixReport& report : reports) {
    if (!report.error.empty()) {
      print_error(fmt::format("{}: {}", report.source, report.error));
      exit = Exit::bad_input;
      continue;
    }
    if (!report.left.empty()) exit = std::max(exit, Exit::gate_failed);
    if (format == "json") print(as_json(report));
    if (format == "text") print_aside(as_text(report));
  }
  if (!options.in_place) print_patch(sources, format);
  return exit;
}

}  // namespace

Command fix_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "fix",
      .summary = "Print the patch that gives assembly sources right CFI",
      .example = "unspool fix src/mul.S --in-place -- cc -Iinclude",
      .options = {{"SOURCE",
                   &options->sources,
                   "Assembly sources. After --, the compiler and its options; the default is cc",
                   "",
                   {},
                   true},
                  {"--in-place", &options->in_place, "Apply the patch"},
                  {"-p", &options->build_directory, "Assemble as compile_commands.json there says",
                   "BUILD_DIR"},
                  {"--edit", &options->also_editable,
                   "Also edit this included file, or those under it", "PATH"},
                  {"--", &options->compiler, "Assemble with this command", "COMPILER"}},
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
