#include "cli/addresses.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/rows.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::vector<std::string> addresses;
  TableOptions table;
};

Exit run(const Options& options, const std::string& format) {
  const TableInput input = open_table(options.input, options.table);
  RowPrinter printer(input.sidecar(), format == "json");
  return for_each_address(
      options.addresses, input.binary(), [&](Address address) { printer.print_address(address); },
      [&] {
        printer.flush();
        flush_output();
      });
}

}  // namespace

Command lookup_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "lookup",
      .summary = "Print the rule for each address",
      .example = "unspool lookup /lib/x86_64-linux-gnu/libc.so.6 qsort_r+0x20",
      .options =
          std::vector<Option>{
              {"INPUT", &options->input, "A binary or a sidecar", "", {}, true},
              {"ADDRESS", &options->addresses,
               "Hexadecimal, or symbol+offset; with none, one a line from standard input"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
