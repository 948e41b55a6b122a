#include "gate/gate.h"

#include "base/text.h"
#include "report/check/advice.h"

namespace unspool {
namespace {

// Code that was built without -g matches no path, and may well be what the user meant.
bool is_unplaced(const ReportedFault& reported) {
  return reported.harm() <= Harm::missing_between_calls && !reported.is_incidental &&
         !reported.is_known && reported.author.source.empty() && !reported.explanation->line;
}

bool fails(const Gate& gate, Verdict verdict) {
  return verdict == Verdict::wrong || std::ranges::count(gate.fail_on, name_of(verdict)) > 0;
}

void warn_of_unplaced_faults(CheckedFile& file) {
  const size_t count = std::ranges::count_if(file.unselected, is_unplaced);
  if (count == 0) return;
  file.warnings.push_back(
      fmt::format("the selection leaves out {} with wrong or missing rows and no known "
                  "source; if any of that code is yours, build it with `-g`",
                  counted(count, "place")));
}

}  // namespace

void Gate::apply(CheckedFile& file) const {
  bool lacks_rows_unexcused = false;
  for (ReportedFault& each : file.faults) {
    const Verdict verdict = each.fault.verdict();
    if (each.is_incidental || verdict == Verdict::note) continue;
    each.is_known |= accepts_findings;
    if (each.is_known) continue;
    each.fails = fails(*this, verdict);
    lacks_rows_unexcused |= verdict == Verdict::no_cfi;
  }
  // With no rows, no row is wrong.
  if (!file.has_rows && lacks_rows_unexcused) {
    file.breaches.emplace_back(
        "its code has no unwind rows at all; compile with `-fasynchronous-unwind-tables`, and do "
        "not strip them");
  }
  if (selects_some) warn_of_unplaced_faults(file);
  const Coverage& coverage = file.coverage;
  if (min_proved && 100.0 * static_cast<double>(coverage.proved_functions) <
                        *min_proved * static_cast<double>(coverage.functions)) {
    file.breaches.push_back(
        fmt::format("{} of the functions are proved, short of {}%: {} of {}, with rows or without, "
                    "start-up code and PLTs aside",
                    percentage(coverage.proved_functions, coverage.functions), *min_proved,
                    coverage.proved_functions, coverage.functions));
  }
}

bool Gate::may_have_missed(const CheckedFile& file) const {
  return selects_some && !file.is_selected &&
         std::ranges::any_of(file.unselected, [&](const ReportedFault& each) {
           return is_unplaced(each) && fails(*this, each.fault.verdict());
         });
}

void Gate::apply(CheckRun& run) {
  const bool saw_something = run.summary.functions + run.summary.records + run.known_faults > 0;
  if (!saw_something && run.result() == CheckRun::Result::passed)
    run.breaches.emplace_back("nothing to check: no input has any unwind rows");
}

}  // namespace unspool
