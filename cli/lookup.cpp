#include "cli/addresses.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/row_input.h"
#include "report/tables/rows.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::vector<std::string> addresses;
  TableOptions table;
};

Exit run(const Options& options, const std::string& format) {
  RowInput input(options.input, options.table);
  std::optional<RowPrinter> printer;
  const auto look_up = [&](Address address) {
    if (!printer || !input.has_whole_table()) {
      if (printer) printer->flush();
      printer.emplace(input.table_for({address, address + 1}), format == "json", print,
                      input.objects());
    }
    printer->print_address(address);
  };
  return for_each_address(options.addresses, {options.input, input.binary()}, look_up, [&] {
    if (printer) printer->flush();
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
