#include <filesystem>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "formats/inputs/package.h"
#include "report/tables/compiled.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string output;
  std::string store;
  TableOptions table;
};

Stored compile_and_write(const Options& options, const Binary& binary) {
  if (!options.store.empty())
    return compile_into_store(options.store, binary, options.table.compile());
  const std::string path =
      options.output.empty() ? binary.elf().file().path + ".uwt" : options.output;
  OutputFile output(path, Output::sidecar);
  Compiled compiled = compile(binary, options.table.compile());
  output.write(compiled.sidecar.bytes());
  output.commit();
  return {std::move(compiled), path, false};
}

Exit run(const Options& options, const std::string& format) {
  if (!options.output.empty() && !options.store.empty())
    fail("give either -o or --store, not both");
  std::error_code ignored;
  if (!options.output.empty() &&
      (options.inputs.size() > 1 || std::filesystem::is_directory(options.inputs[0], ignored))) {
    fail("-o names one output; for several inputs or a directory, use --store");
  }
  const auto compile_one = [&](const File& file) {
    if (classify_contents(file.path, file.bytes) == Contents::package)
      throw NotABinary("is a package; only --store has a place for its sidecars");
    const Stored stored = compile_and_write(options, open_binary(file, options.table.debug));
    return Outcome{format == "json" ? as_json(file, stored) : as_text(stored),
                   describe_damage(stored.compiled.damage)};
  };
  return for_each_input(options.inputs, compile_one, {.opens_packages = !options.store.empty()});
}

}  // namespace

Command compile_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "compile",
      .summary = "Compile a binary's unwind information into a sidecar",
      .example = "unspool compile /lib/x86_64-linux-gnu/libc.so.6 -o libc.uwt",
      .options =
          std::vector<Option>{
              {"ELF", &options->inputs, "Binaries, or directories of them", "", {}, true},
              {"-o,--output", &options->output, "Write here, not to ELF.uwt", "OUT"},
              {"--store", &options->store, "Keep sidecars here by build id, and reuse them",
               "DIR"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
