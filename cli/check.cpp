#include <filesystem>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/safepoint_table.h"
#include "compiler/sidecar_rows.h"
#include "formats/object/linked_objects.h"
#include "gate/baseline.h"
#include "gate/examine.h"
#include "gate/gate.h"
#include "report/check/formats.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string precision = "every-instruction";
  Gate gate;
  std::vector<std::string> only;
  std::vector<std::string> except;
  std::vector<std::string> origins;
  std::string sidecar;
  std::string baseline;
  std::string write_baseline;
  std::string html;
  bool shows_all = false;
  bool is_quiet = false;
  bool only_new = false;
  TableOptions table;
};

// Those that decide the result, for a report to name.
std::vector<std::string> as_typed(const Options& options) {
  std::string fail_on = "wrong";
  for (const std::string& verdict : options.gate.fail_on) {
    if (verdict != "wrong") fail_on += "," + verdict;
  }
  std::vector<std::string> typed{"--precision " + options.precision, "--fail-on " + fail_on};
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) typed.push_back(fmt::format("{} {}", name, shell_word(value)));
  };
  if (options.gate.min_proved) add("--min-proved", fmt::format("{}", *options.gate.min_proved));
  for (const std::string& glob : options.only) add("--only", glob);
  for (const std::string& glob : options.except) add("--except", glob);
  for (const std::string& origin : options.origins) add("--origin", origin);
  add("--sidecar", options.sidecar);
  add("--baseline", options.baseline);
  add("--write-baseline", options.write_baseline);
  if (options.only_new) typed.emplace_back("--only-new");
  return typed;
}

TextStyle text_style(const Options& options) {
  using enum TextStyle::Detail;
  if (options.is_quiet) return {wants_colour(), failures};
  return {wants_colour(), options.shows_all ? all : causes};
}

class Check {
 public:
  // Opens the baseline and the outputs, so that a mistake in them costs no work.
  Check(const Options& options, const std::string& format)
      : options_(options),
        format_(format),
        gate_(options.gate),
        selection_(options.only, options.except, options.origins) {
    if (!options.baseline.empty()) {
      in_context(options.baseline,
                 [&] { baseline_.emplace(unspool::as_text(map_file(options.baseline).bytes)); });
    }
    if (!options.html.empty()) html_.emplace(options.html);
    if (!options.write_baseline.empty()) {
      std::error_code ignored;
      const bool renews =
          std::filesystem::equivalent(options.baseline, options.write_baseline, ignored);
      new_baseline_.emplace(options.write_baseline, renews ? Output::in_place : Output::report);
    }
    gate_.selects_some = !options.only.empty() || !options.origins.empty();
    gate_.accepts_findings = new_baseline_.has_value();
    run_.options = as_typed(options);
    run_.has_baseline = baseline_.has_value();
    if (format == "sarif") sarif_.emplace(print, run_.has_baseline);
  }

  Exit run() {
    const auto work = [&](const File& input) {
      const Binary binary = open_binary(
          input, options_.table.debug, options_.sidecar.empty() ? Accept::objects : Accept::linked);
      Outcome outcome{.text = "", .then = [this, files = examine_binary(binary)]() mutable {
                        for (CheckedFile& file : files) add(std::move(file));
                      }};
      if (binary.objects() != nullptr)
        outcome.unread.assign(binary.objects()->unread().begin(), binary.objects()->unread().end());
      return outcome;
    };
    for_each_input(
        options_.inputs, work,
        {.names_all_skipped = options_.shows_all,
         .interest_in = [&](const std::string& member) { return selection_.interest_in(member); },
         .omissions = &run_.omissions});
    if (baseline_) {
      baseline_->apply(files_);
      for (CheckedFile& file : files_) report(file);
    }
    finish();
    return static_cast<Exit>(run_.result());
  }

 private:
  std::vector<CheckedFile> examine_binary(const Binary& binary) {
    CheckOptions how{.calls_only = options_.precision == "calls"};
    std::unique_ptr<RowSource> table;
    if (!options_.sidecar.empty()) {
      in_context("sidecar " + options_.sidecar, [&] {
        const Sidecar sidecar(map_file(options_.sidecar));
        table = rows_of_sidecar(sidecar, binary);
        how.tracked = sidecar.tracked();
        how.stack_map = [sidecar] { return decode_safepoints(sidecar); };
      });
    }
    how.table = table.get();
    return examine(binary, {how, &selection_, baseline_ || new_baseline_, options_.table.debug});
  }

  // A baseline is matched against all the files at once. Otherwise each is reported as it is done.
  void add(CheckedFile file) {
    if (!baseline_) report(file);
    if (baseline_ || new_baseline_ || html_) files_.push_back(std::move(file));
  }

  void report(CheckedFile& file) {
    gate_.apply(file);
    run_.add(file);
    for (const std::string& warning : file.warnings) print_warning(file.name() + ": " + warning);
    // A member that is left out is the usual purpose of a selection. A whole input is a surprise.
    if (!file.is_selected && file.member.empty()) {
      const bool was_named = std::ranges::count(options_.inputs, file.path) > 0;
      if (was_named && gate_.may_have_missed(file)) {
        missed_.push_back(file.path +
                          ": nothing in it is selected, yet it has failures with no known source; "
                          "check it before it is stripped, or leave it out");
      } else {
        unselected_.push_back({file.path, "", "nothing in it is selected"});
      }
    }
    if (options_.only_new) {
      std::erase_if(file.faults, [](const ReportedFault& each) {
        return each.is_known || each.is_incidental || each.harm() == Harm::note;
      });
    }
    if (sarif_) {
      sarif_->add(file);
    } else {
      print(format_ == "json" ? as_json(file) : as_text(file, text_style(options_)));
    }
  }

  void finish() {
    if (run_.omissions.unread.empty()) run_.errors = selection_.errors();
    if (run_.errors.empty()) run_.errors = missed_;
    for (const Omission& each : unselected_) {
      if (run_.errors.empty())
        print_warning(fmt::format("skipped {}: {}", each.name(), each.cause));
      run_.omissions.skipped.push_back(each);
    }
    Gate::apply(run_);
    std::ranges::for_each(selection_.warnings(), print_warning);
    if (baseline_ && baseline_->has_old_lines() && !new_baseline_) {
      print_warning(options_.baseline +
                    ": its format is older, and cannot tell whether a listed fault has spread to a "
                    "call; write it again with --write-baseline");
    }
    std::ranges::for_each(run_.errors, print_error);
    std::ranges::for_each(run_.breaches, print_error);
    if (sarif_) sarif_->finish(run_);
    if (html_) {
      html_->write(bytes_of(as_html(files_, run_)));
      html_->commit();
    }
    // A baseline that lacks a file's findings would pass for a whole one.
    if (new_baseline_ && run_.result() != CheckRun::Result::incomplete) {
      new_baseline_->write(bytes_of(write_baseline(files_)));
      new_baseline_->commit();
    }
    if (format_ == "text" && run_.files > 0) print(as_text(run_, text_style(options_)));
  }

  const Options& options_;
  const std::string& format_;
  Gate gate_;
  Selection selection_;
  std::optional<Baseline> baseline_;
  std::optional<OutputFile> html_;
  std::optional<OutputFile> new_baseline_;
  std::optional<SarifWriter> sarif_;
  std::vector<CheckedFile> files_;
  std::vector<Omission> unselected_;
  std::vector<std::string> missed_;
  CheckRun run_;
};

Exit run(const Options& options, const std::string& format) {
  if (options.gate.min_proved.value_or(0) > 100) fail("--min-proved takes a percentage");
  if (options.is_quiet && options.shows_all) fail("give either --quiet or --all, not both");
  if (options.only_new && (options.baseline.empty() || !options.write_baseline.empty()))
    fail("--only-new needs --baseline, and does not go with --write-baseline");
  return Check(options, format).run();
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "check",
      .summary = "Check every unwind row and stack-map record against the machine code",
      .example = "unspool check build/libfoo.so --only 'src/*' --fail-on no-cfi",
      .formats = {"text", "json", "sarif"},
      .options =
          std::vector<Option>{
              {"ELF",
               &options->inputs,
               "Binaries, objects, archives, packages or directories",
               "",
               {},
               true},
              {"--precision",
               &options->precision,
               "Where rows have to hold",
               "",
               {"every-instruction", "calls"}},
              {"--fail-on",
               &options->gate.fail_on,
               "More verdicts that fail the gate; wrong always does",
               "",
               {"wrong", "no-cfi", "unproven"}},
              {"--min-proved", &options->gate.min_proved,
               "Fail if a smaller share of a file's functions, with rows or without, is proved",
               "PERCENT"},
              {"--only", &options->only,
               "Report and gate only these functions, source paths or members", "GLOB"},
              {"--except", &options->except, "Leave these out", "GLOB"},
              {"--origin",
               &options->origins,
               "Report and gate only code from these",
               "",
               {kOriginNames.begin(), kOriginNames.end()}},
              {"--baseline", &options->baseline,
               "Fail only on findings that this file does not list", "FILE"},
              {"--write-baseline", &options->write_baseline,
               "Record the findings in this file, and accept them", "FILE"},
              {"--only-new", &options->only_new,
               "Leave what the baseline lists out of every report"},
              {"--html", &options->html, "Also write the report as one web page", "OUT"},
              {"--sidecar", &options->sidecar, "Judge this sidecar's rows, not the binary's own",
               "FILE"},
              {"--all", &options->shows_all, "In text, show every finding, not one for each cause"},
              {"-q,--quiet", &options->is_quiet, "In text, show only what fails, and the total"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
