#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/sidecar_rows.h"
#include "report/checked_file.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string precision = "every-instruction";
  std::vector<std::string> fail_on{"wrong"};
  std::string sidecar;
  bool shows_all = false;
  TableOptions table;
};

CheckedFile check_file(const Options& options, const File& file) {
  const Binary binary = open_binary(file, options.table.debug);
  CheckOptions how{.calls_only = options.precision == "calls"};
  std::unique_ptr<RowSource> table;
  if (!options.sidecar.empty()) {
    in_context("sidecar " + options.sidecar, [&] {
      const Sidecar sidecar(map_file(options.sidecar));
      table = rows_of_sidecar(sidecar, binary);
      how.tracked = sidecar.tracked();
    });
  }
  how.table = table.get();
  return check_and_explain(binary, how);
}

Exit run(const Options& options, const std::string& format) {
  return for_each_input(options.inputs, [&](const File& file) {
    CheckedFile checked = check_file(options, file);
    Exit exit = Exit::ok;
    for (ReportedFault& each : checked.faults) {
      each.fails = std::ranges::count(options.fail_on, name_of(each.fault.verdict())) > 0;
      if (each.fails) exit = Exit::gate_failed;
    }
    return Outcome{
        format == "json" ? as_json(checked) : as_text(checked, {wants_colour(), options.shows_all}),
        {},
        exit};
  });
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "check",
      .summary = "Check every unwind row against the machine code",
      .example = "unspool check build/libfoo.so --fail-on wrong,no-cfi",
      .options =
          std::vector<Option>{
              {"ELF", &options->inputs, "Binaries, or directories of them", "", {}, true},
              {"--precision",
               &options->precision,
               "Where rows have to hold",
               "",
               {"every-instruction", "calls"}},
              {"--fail-on",
               &options->fail_on,
               "The verdicts that fail the gate; the default is wrong",
               "",
               {"wrong", "no-cfi", "unproven"}},
              {"--sidecar", &options->sidecar, "Judge this sidecar's rows, not the binary's own",
               "FILE"},
              {"--all", &options->shows_all,
               "In text, show every finding, not one for each cause"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
