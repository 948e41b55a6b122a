#include "base/text.h"
#include "cli/addresses.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/row_input.h"
#include "formats/object/linked_objects.h"
#include "report/tables/listing.h"
#include "report/tables/rows.h"
#include "report/tables/stats.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::string function;
  std::string range;
  bool stats = false;
  bool disassemble = false;
  TableOptions table;
};

std::vector<Range> ranges_to_dump(const Options& options, const RowInput& input) {
  if (!options.range.empty()) {
    const size_t dash = options.range.find('-');
    if (dash == std::string::npos) fail("--range takes START-END, not \"{}\"", options.range);
    AddressParser parser(options.input, input.binary());
    const Range range{parser.parse(trimmed(options.range.substr(0, dash))),
                      parser.parse(trimmed(options.range.substr(dash + 1)))};
    std::ranges::for_each(parser.take_warnings(), print_warning);
    if (range.empty()) fail("--range {} does not end after it starts", options.range);
    return {range};
  }
  if (options.function.empty())
    return input.objects() == nullptr ? std::vector{kEveryAddress}
                                      : input.objects()->code_sections();
  if (input.binary() == nullptr)
    fail("a sidecar has no symbols; use --range, or pass the ELF file");
  std::vector<Range> ranges;
  for (const Symbol& symbol : input.binary()->find_symbols(options.function)) {
    ranges.push_back(input.binary()->extent_of(symbol));
  }
  if (ranges.empty()) fail("no symbol is named \"{}\"", options.function);
  return ranges;
}

void disassemble(const RowInput& input, std::vector<Range> ranges, const Options& options,
                 bool json) {
  if (input.binary() == nullptr) fail("a sidecar has no code to disassemble; pass the ELF file");
  if (!options.function.empty()) {
    for (const Range& range : ranges) print_listing(*input.binary(), {&range, 1}, json, print);
  } else if (!ranges.empty()) {
    // Each listing looks at all the symbols, and an archive has thousands of sections.
    std::ranges::sort(ranges);
    print_listing(*input.binary(), ranges, json, print);
  }
}

Exit run(const Options& options, const std::string& format) {
  if (!options.function.empty() && !options.range.empty()) {
    fail("give either --function or --range, not both");
  }
  RowInput input(options.input, options.table);
  if (options.stats) {
    print_stats(options.input, input.table_for(kEveryAddress), format == "json", print);
    return Exit::ok;
  }
  const std::vector<Range> ranges =
      in_context(options.input, [&] { return ranges_to_dump(options, input); });
  if (options.disassemble) {
    in_context(options.input, [&] { disassemble(input, ranges, options, format == "json"); });
    return Exit::ok;
  }
  for (const Range range : ranges) {
    const Sidecar& table = input.table_for(range);
    RowPrinter printer(table, format == "json", print, input.objects());
    table.for_each_row(range,
                       [&](Range row, uint32_t opcode) { printer.print_range(row, opcode); });
    printer.flush();
  }
  return Exit::ok;
}

}  // namespace

Command dump_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "dump",
      .summary = "Print the rows of a table",
      .example = "unspool dump /lib/x86_64-linux-gnu/libc.so.6 --function qsort_r",
      .options =
          std::vector<Option>{
              {"INPUT", &options->input, "A binary or a sidecar", "", {}, true},
              {"--function", &options->function, "Only this function", "NAME"},
              {"--range", &options->range, "Only these addresses", "START-END"},
              {"--disassemble", &options->disassemble,
               "Show each instruction with its stated and derived rows"},
              {"--stats", &options->stats, "Show where the table's bytes go, not its rows"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
