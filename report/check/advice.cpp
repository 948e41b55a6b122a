#include "report/check/advice.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"

namespace unspool {
namespace {

constexpr std::array kMeanings{
    VerdictMeaning{
        Verdict::wrong, "A row gives a wrong value",
        "At some instruction, the unwind row does not give the caller's stack pointer, return "
        "address or saved registers, or a stack-map record does not fit the code. At a call, that "
        "breaks exceptions and every stack through it. Between calls, it misleads profilers, "
        "debuggers and crash handlers.",
        "In assembly, add the directives that the finding gives, or run `unspool fix`. If a tool "
        "wrote the rows, repair the binary with `unspool patch`, or accept the finding in a "
        "baseline."},
    VerdictMeaning{
        Verdict::no_cfi, "Code has no unwind rows",
        "Nothing describes this code, so an unwinder stops here, or guesses. If the code makes a "
        "call, no exception can pass through it.",
        "Run `unspool fix` on assembly, or compile with `-fasynchronous-unwind-tables`."},
    VerdictMeaning{
        Verdict::unproven, "A row could be neither proved nor refuted",
        "Some of the code could not be followed, and the finding says why. Its rows may well be "
        "right.",
        "Nothing needs doing. `unspool dump --disassemble` shows how far the code was followed."},
    VerdictMeaning{Verdict::note, "Worth knowing, and never a failure",
                   "The rows serve as they are, but there is something unusual about them.",
                   "Nothing needs doing."},
    VerdictMeaning{Verdict::proved, "Every row holds on every path",
                   "At each instruction of the function, the row gives the caller's values. It has "
                   "no finding.",
                   ""},
};

constexpr const char* kAccept = "accept them with `--write-baseline FILE`";

std::string file_name_of(const std::string& path) {
  return std::filesystem::path(path).filename().string();
}

std::string grouped(uint64_t count) { return fmt::to_string(fmt::group_digits(count)); }

std::string advice_for_missing_rows(const Author& author, const std::string& patch) {
  const std::string flag = author.compiler.contains("rustc") ? "`-C force-unwind-tables=yes`"
                                                             : "`-fasynchronous-unwind-tables`";
  if (author.origin == Origin::compiler)
    return fmt::format("compile it with {}, or add rows with {}", flag, patch);
  if (author.origin == Origin::unknown) {
    return fmt::format(
        "compile it with {}; if it is assembly, run `unspool fix` on its source; "
        "or add rows with {}",
        flag, patch);
  }
  return "add rows with " + patch;
}

std::string advice_for_wrong_rows(const ReportedFault& reported, const std::string& patch) {
  const Author& author = reported.author;
  // `patch` leaves .ARM.exidx as it is.
  const std::string remedy = reported.fault.source == Source::exidx
                                 ? kAccept
                                 : fmt::format("repair the rows with {}, or {}", patch, kAccept);
  switch (author.origin) {
    case Origin::compiler:
      return fmt::format("{} wrote these rows. Unless inline assembly is the cause, {}",
                         author.compiler.empty() ? "a compiler" : author.compiler, remedy);
    case Origin::linker: return "the linker wrote this code; " + remedy;
    case Origin::startup: return "this is the toolchain's start-up code; " + remedy;
    default: return "if this is your assembly, run `unspool fix` on its source; if not, " + remedy;
  }
}

}  // namespace

std::span<const VerdictMeaning> verdict_meanings() { return kMeanings; }

std::string_view name_of(Harm harm) {
  constexpr std::array kNames{"wrong at a call",       "missing at a call", "wrong between calls",
                              "missing between calls", "unproven",          "note"};
  return kNames.at(std::to_underlying(harm));
}

std::string fix_for(const ReportedFault& reported) {
  const Origin origin = reported.author.origin;
  return origin == Origin::assembly || origin == Origin::unknown ? reported.explanation->fix : "";
}

std::string hedged_fix_for(const ReportedFault& reported) {
  const std::string fix = fix_for(reported);
  const bool is_doubtful = !fix.empty() && reported.author.origin == Origin::unknown;
  return is_doubtful ? "if this is assembly, " + fix : fix;
}

std::string advice_for(const CheckedFile& file, const ReportedFault& reported) {
  const Verdict verdict = reported.fault.verdict();
  const bool is_about_rows = !is_about_stack_map(reported.fault.first.cause);
  if (reported.is_incidental || !is_about_rows ||
      (verdict != Verdict::wrong && verdict != Verdict::no_cfi)) {
    return "";
  }
  const Author& author = reported.author;
  if (author.origin == Origin::assembly) {
    return fmt::format(
        "if this assembly is yours, `unspool fix {}` writes its directives",
        author.source.empty()
            ? "SOURCE"
            : shell_word(std::filesystem::path(author.source).lexically_normal().string()));
  }
  // `patch` leaves Go's functions alone too.
  if (author.compiler.starts_with("Go")) {
    return fmt::format(
        "only Go's toolchain can write these rows; select your own code, as with `--only "
        "'main.*'`, or {}",
        kAccept);
  }
  const std::string patch =
      fmt::format("`unspool patch {} -o OUT`",
                  shell_word(file.member.empty() ? file.path : file_name_of(file.member)));
  return verdict == Verdict::wrong ? advice_for_wrong_rows(reported, patch)
                                   : advice_for_missing_rows(author, patch);
}

std::string percentage(uint64_t part, uint64_t whole) {
  if (part >= whole) return "100%";
  const uint64_t hundredths = part * 100 * 100 / whole;
  return fmt::format("{}.{:02}%", hundredths / 100, hundredths % 100);
}

std::string describe_counts(const CheckSummary& summary, const Coverage& coverage) {
  std::string text = fmt::format("{}: {} proved, {} wrong, {} unproven; {} without rows",
                                 counted(summary.functions, "function"), grouped(summary.proved),
                                 grouped(summary.wrong), grouped(summary.unproven),
                                 counted(summary.no_cfi, "place"));
  if (summary.records > 0) {
    text += fmt::format("; {}: {} wrong, {} unproven", counted(summary.records, "stack-map record"),
                        summary.wrong_records, summary.unproven_records);
  }
  if (coverage.bytes > 0) {
    text += fmt::format("; {} of the code can be unwound",
                        percentage(coverage.unwindable_bytes, coverage.bytes));
  }
  return text;
}

std::string_view name_of(CheckRun::Result result) {
  constexpr std::array kNames{"passed", "failed", "incomplete"};
  return kNames.at(std::to_underlying(result));
}

std::vector<std::string> reasons_for_result(const CheckRun& run) {
  std::vector<std::string> reasons = run.errors;
  if (!run.omissions.unread.empty())
    reasons.push_back(counted(run.omissions.unread.size(), "input") + " could not be read");
  if (run.failing_faults > 0) {
    reasons.push_back(fmt::format(
        "{} {} the gate", counted(run.failing_faults, run.has_baseline ? "new finding" : "finding"),
        run.failing_faults == 1 ? "fails" : "fail"));
  }
  if (run.failed_files > 0 && run.files > 1) {
    reasons.push_back(fmt::format("{} of {} failed", run.failed_files, counted(run.files, "file")));
  } else if (run.failed_files > 0 && run.failing_faults == 0) {
    reasons.emplace_back("the file falls short of the gate as a whole");
  }
  reasons.insert(reasons.end(), run.breaches.begin(), run.breaches.end());
  if (run.known_faults > 0)
    reasons.push_back(counted(run.known_faults, "finding") + " in the baseline");
  if (!run.omissions.skipped.empty())
    reasons.push_back(counted(run.omissions.skipped.size(), "file") + " skipped");
  return reasons;
}

}  // namespace unspool
