#include <filesystem>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "report/breakpad.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::string to;
  std::string output;
  bool no_repair = false;
  TableOptions table;
};

Exit run(Options options, const std::string& format) {
  options.table.repair = !options.no_repair;
  options.table.registers = "all";
  OutputFile output(options.output);
  const TableInput input = open_table(options.input, options.table);

  std::filesystem::path name = std::filesystem::path(options.input).filename();
  if (input.binary() == nullptr && name.extension() == ".uwt") name = name.stem();
  const BreakpadExport result = export_breakpad(input.sidecar(), input.binary(), name.string());
  output.write(bytes_of(result.text));
  output.commit();
  if (format == "json") {
    print(json_line([&](Json& json) {
      json.attribute("file", json_text(options.input));
      json.attribute("output", json_text(options.output));
      json.attribute("rows", result.rows);
      json.attribute("omitted_rows", result.omitted_rows);
      json.attribute("partial_rows", result.partial_rows);
    }));
  } else {
    print(fmt::format("{}: {}; {} left out as unsupported, {} without a register that is gone\n",
                      printable(options.output), counted(result.rows, "row"), result.omitted_rows,
                      result.partial_rows));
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
              {"--to", &options->to, "The format", "", {"breakpad"}, true},
              {"-o,--output", &options->output, "The file to write", "OUT", {}, true},
              {"--no-repair", &options->no_repair, "Keep a binary's rows as it states them"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
