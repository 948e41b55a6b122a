#include <map>

#include "base/text.h"
#include "cli/addresses.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/rows.h"
#include "compiler/safepoint_table.h"
#include "emulator/explain/listing.h"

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
    AddressParser parser(input.binary());
    const Range range{parser.parse(trimmed(options.range.substr(0, dash))),
                      parser.parse(trimmed(options.range.substr(dash + 1)))};
    if (range.empty()) fail("--range {} does not end after it starts", options.range);
    return {range};
  }
  if (options.function.empty()) return {kEveryAddress};
  if (input.binary() == nullptr)
    fail("a sidecar has no symbols; use --range, or pass the ELF file");
  std::vector<Range> ranges;
  for (const Symbol& symbol : input.binary()->find_symbols(options.function)) {
    ranges.push_back(input.binary()->extent_of(symbol));
  }
  if (ranges.empty()) fail("no symbol is named \"{}\"", options.function);
  return ranges;
}

void print_stats(const std::string& path, const Sidecar& sidecar, bool json) {
  constexpr std::array<const char*, UWT_SAFEPOINTS> kSectionNames{
      "build_id", "spans", "pages", "keys", "tails", "patterns", "chains", "opcodes", "moves"};
  const uwt_header& header = sidecar.header();
  std::vector<std::pair<const char*, uint64_t>> parts{{"header", header.size}};
  for (unsigned kind = 0; kind < kSectionNames.size(); ++kind) {
    parts.emplace_back(kSectionNames[kind],
                       sidecar.section(static_cast<uwt_section_kind>(kind)).size());
  }
  if (safepoint_bytes(sidecar) > 0) parts.emplace_back("safepoints", safepoint_bytes(sidecar));
  for (const auto& [name, size] : parts | std::views::drop(1)) parts.front().second -= size;
  std::map<std::string_view, uint64_t> unsupported;
  sidecar.for_each_row(kEveryAddress, [&](Range /*range*/, uint32_t id) {
    const uwt_opcode& opcode = sidecar.opcodes()[id];
    if (opcode.command == UWT_UNSUPPORTED)
      ++unsupported[name_of(static_cast<Unsupported>(opcode.base))];
  });
  const uint64_t entries = sidecar.section(UWT_TAILS).size();
  const uint64_t patterns = sidecar.array<uint64_t>(UWT_PATTERNS).size();
  const uint64_t page_bytes = uint64_t{1} << (header.page_shift + header.code_shift);

  if (json) {
    return print(json_line([&](Json& out) {
      out.attribute("file", json_text(path));
      out.attribute("bytes", header.size);
      out.attribute("rows", header.rows);
      out.attribute("entries", entries);
      out.attribute("patterns", patterns);
      out.attribute("opcodes", sidecar.opcodes().size());
      out.attribute("page_bytes", page_bytes);
      out.attributeObject("sections", [&] {
        for (const auto& [name, size] : parts) out.attribute(name, size);
      });
      out.attributeObject("unsupported", [&] {
        for (const auto& [reason, count] : unsupported) out.attribute(reason, count);
      });
    }));
  }
  print(fmt::format("{}: {} as {} entries, {} and {}, in pages of {}\n", printable(path),
                    counted(header.rows, "row"), entries, counted(patterns, "pattern"),
                    counted(sidecar.opcodes().size(), "opcode"), counted(page_bytes, "byte")));
  parts.emplace_back("total", header.size);
  for (const auto& [name, size] : parts) {
    print(fmt::format("  {:<10}{:>10} bytes {:>5.1f}%\n", name, size,
                      100.0 * static_cast<double>(size) / header.size));
  }
  for (const auto& [reason, count] : unsupported) {
    print(fmt::format("  {}: {}\n", counted(count, "unsupported row"), reason));
  }
}

void print_listing(const RowInput& input, Range range, bool json) {
  if (input.binary() == nullptr) fail("a sidecar has no code to disassemble; pass the ELF file");
  const Arch& arch = input.binary()->arch();
  const auto describe = [&](const std::optional<Row>& row) {
    return row ? describe_row(arch, *row, arch.callee_saved) : "none";
  };
  std::string last_stated;
  std::string last_derived;
  if (!json)
    print(fmt::format("  {:<10}{:<42}{:<52}{}\n", "address", "instruction", "stated", "derived"));
  list_instructions(*input.binary(), range, [&](const ListingLine& line) {
    const std::string stated = describe(line.stated);
    const std::string derived = describe(line.derived);
    if (json) {
      return print(json_line([&](Json& out) {
        out.attribute("address", hex(line.range.begin));
        out.attribute("end", hex(line.range.end));
        out.attribute("instruction", json_text(line.text));
        out.attribute("stated", stated);
        out.attribute("derived", derived);
        out.attribute("wrong", line.is_wrong);
      }));
    }
    // A row is shown where it changes.
    const bool is_new = stated != last_stated || derived != last_derived;
    const std::string text =
        fmt::format("{} {:<9x} {:<41} {:<51} {}", line.is_wrong ? '>' : ' ', line.range.begin,
                    line.text, is_new ? stated : "", is_new ? derived : "");
    print(text.substr(0, text.find_last_not_of(' ') + 1) + '\n');
    last_stated = stated;
    last_derived = derived;
  });
}

Exit run(const Options& options, const std::string& format) {
  if (!options.function.empty() && !options.range.empty()) {
    fail("give either --function or --range, not both");
  }
  RowInput input(options.input, options.table);
  if (options.stats) {
    print_stats(options.input, input.table_for(kEveryAddress), format == "json");
    return Exit::ok;
  }
  for (const Range range :
       in_context(options.input, [&] { return ranges_to_dump(options, input); })) {
    if (options.disassemble) {
      in_context(options.input, [&] { print_listing(input, range, format == "json"); });
      continue;
    }
    const Sidecar& table = input.table_for(range);
    RowPrinter printer(table, format == "json");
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
