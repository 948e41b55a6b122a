// What verdicts mean, and what to do about a finding, in the words that every report shares.
#pragma once

#include "report/check/checked_file.h"

namespace unspool {

struct VerdictMeaning {
  Verdict verdict;
  const char* brief;
  const char* full;
  const char* remedy;
};

std::span<const VerdictMeaning> verdict_meanings();

// "wrong at a call"
std::string_view name_of(Harm harm);

// The edit that mends the fault, unless a tool wrote its rows. Code is in `backticks`.
std::string fix_for(const ReportedFault& reported);

// The same for people, who are told where it may not apply.
std::string hedged_fix_for(const ReportedFault& reported);

// Who wrote the rows, and which command or flag helps. Empty if nothing needs doing.
std::string advice_for(const CheckedFile& file, const ReportedFault& reported);

// "99.97%". It is rounded down, so that only the whole is 100%.
std::string percentage(uint64_t part, uint64_t whole);

// "120 functions: 118 proved, 2 wrong, ..."
std::string describe_counts(const CheckSummary& summary, const Coverage& coverage);

// "passed", and why: "2 findings in 1 file fail the gate".
std::string_view name_of(CheckRun::Result result);
std::vector<std::string> reasons_for_result(const CheckRun& run);

}  // namespace unspool
