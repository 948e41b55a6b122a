#include <filesystem>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/safepoint_table.h"
#include "compiler/sidecar_rows.h"
#include "report/baseline.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string precision = "every-instruction";
  std::vector<std::string> fail_on{"wrong"};
  std::optional<double> min_proved;
  std::string sidecar;
  std::string baseline;
  std::string write_baseline;
  std::string html;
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
      how.stack_map = [sidecar] { return decode_safepoints(sidecar); };
    });
  }
  how.table = table.get();
  return as_checked_file(binary, diagnose(binary, how));
}

// Marks what fails the gate, and returns whether anything does.
bool apply_gate(const Options& options, CheckedFile& file) {
  const CheckSummary& summary = file.summary;
  const double share = summary.functions == 0 ? 0
                                              : 100.0 * static_cast<double>(summary.proved) /
                                                    static_cast<double>(summary.functions);
  if (options.min_proved && share < *options.min_proved) {
    file.breaches.push_back(fmt::format("{:.2f}% of the functions are proved, short of {}%", share,
                                        *options.min_proved));
  }
  for (ReportedFault& each : file.faults) {
    // Writing a baseline accepts what there is.
    each.is_known |= !options.write_baseline.empty() && each.fault.verdict() != Verdict::note;
    each.fails =
        !each.is_known && std::ranges::count(options.fail_on, name_of(each.fault.verdict())) > 0;
  }
  return !file.breaches.empty() || std::ranges::any_of(file.faults, &ReportedFault::fails);
}

Exit run(const Options& options, const std::string& format) {
  if (options.min_proved && std::clamp(*options.min_proved, 0.0, 100.0) != *options.min_proved)
    fail("--min-proved takes a percentage");
  std::optional<Baseline> baseline;
  if (!options.baseline.empty())
    in_context(options.baseline,
               [&] { baseline.emplace(unspool::as_text(map_file(options.baseline).bytes)); });
  std::optional<OutputFile> html;
  std::optional<OutputFile> new_baseline;
  if (!options.html.empty()) html.emplace(options.html);
  if (!options.write_baseline.empty()) {
    std::error_code ignored;
    const bool renews =
        std::filesystem::equivalent(options.baseline, options.write_baseline, ignored);
    new_baseline.emplace(options.write_baseline, renews ? Output::in_place : Output::report);
  }

  // A baseline is matched against all the files at once. Otherwise each is reported as it is done.
  const bool keeps_files =
      baseline || format == "sarif" || !options.write_baseline.empty() || !options.html.empty();
  std::vector<CheckedFile> files;
  uint64_t functions = 0;
  bool fails = false;
  const auto report = [&](CheckedFile& file) {
    functions += file.summary.functions + file.summary.records;
    fails |= apply_gate(options, file);
    if (format != "sarif")
      print(format == "json" ? as_json(file) : as_text(file, {wants_colour(), options.shows_all}));
  };
  const Exit exit = for_each_input(options.inputs, [&](const File& input) {
    return Outcome{.text = "", .then = [&, file = check_file(options, input)]() mutable {
                     if (!baseline) report(file);
                     if (keeps_files) files.push_back(std::move(file));
                   }};
  });
  if (baseline) {
    baseline->apply(files);
    std::ranges::for_each(files, report);
  }
  if (format == "sarif") print(as_sarif(files, baseline.has_value()));
  if (html && !files.empty()) {
    html->write(bytes_of(as_html(files)));
    html->commit();
  }
  // A baseline that lacks a file's findings would pass for a whole one.
  if (exit == Exit::bad_input) return exit;
  if (new_baseline) {
    new_baseline->write(bytes_of(write_baseline(files)));
    new_baseline->commit();
  }
  if (functions == 0) print_error("nothing to check: no input has any unwind rows");
  return fails || functions == 0 ? Exit::gate_failed : Exit::ok;
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "check",
      .summary = "Check every unwind row and stack-map record against the machine code",
      .example = "unspool check build/libfoo.so --fail-on wrong,no-cfi",
      .formats = {"text", "json", "sarif"},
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
              {"--min-proved", &options->min_proved,
               "Fail if a smaller share of a file's functions is proved", "PERCENT"},
              {"--baseline", &options->baseline,
               "Fail only on findings that this file does not list", "FILE"},
              {"--write-baseline", &options->write_baseline,
               "Record the findings in this file, and accept them", "FILE"},
              {"--html", &options->html, "Also write the report as one web page", "OUT"},
              {"--sidecar", &options->sidecar, "Judge this sidecar's rows, not the binary's own",
               "FILE"},
              {"--all", &options->shows_all,
               "In text, show every finding, not one for each cause"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
