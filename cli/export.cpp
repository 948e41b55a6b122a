#include <filesystem>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "report/tables/breakpad.h"
#include "report/tables/patched.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::string to;
  std::string output;
  bool no_repair = false;
  TableOptions table;
};

void write_debug_file(const Options& options, const std::string& format) {
  if (options.no_repair) fail("a debug file holds the repairs, so --no-repair would leave nothing");
  OutputFile output(options.output, Output::binary);
  const File file = in_context(options.input, [&] { return open_input(options.input); });
  File grown = file;  // the debug file that the result takes the place of, if there is one
  const Patched patched = in_context(options.input, [&] {
    const Binary binary = open_binary(file, options.table.debug);
    if (binary.debug_file() != nullptr) grown = binary.debug_file()->file();
    return make_debug_file(binary);
  });
  output.write(*patched.contents);
  output.commit();
  for (const std::string& warning : patched.warnings) print_warning(options.input + ": " + warning);
  print(format == "json" ? as_json(file, options.output, patched)
                         : as_text(grown, options.output, patched));
}

void write_breakpad(Options options, const std::string& format) {
  options.table.repair = !options.no_repair;
  options.table.registers = "all";
  OutputFile output(options.output);
  const TableInput input = open_table(options.input, options.table);

  std::filesystem::path name = std::filesystem::path(options.input).filename();
  if (input.binary() == nullptr && name.extension() == ".uwt") name = name.stem();
  const BreakpadExport result = in_context(options.input, [&] {
    return export_breakpad(input.sidecar(), input.binary(), name.string());
  });
  output.write(bytes_of(result.text));
  output.commit();
  print(format == "json" ? as_json(options.input, options.output, result)
                         : as_text(options.output, result));
}

Exit run(const Options& options, const std::string& format) {
  if (options.to == "debug-file") {
    write_debug_file(options, format);
  } else {
    write_breakpad(options, format);
  }
  return Exit::ok;
}

}  // namespace

Command export_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "export",
      .summary = "Write repaired rows in a format that other tools read",
      .example = "unspool export build/libfoo.so --to breakpad -o libfoo.sym",
      .options =
          std::vector<Option>{
              {"INPUT", &options->input, "A binary or a sidecar", "", {}, true},
              {"--to", &options->to, "The format", "", {"breakpad", "debug-file"}, true},
              {"-o,--output", &options->output, "The file to write", "OUT", {}, true},
              {"--no-repair", &options->no_repair, "Keep a binary's rows as it states them"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
