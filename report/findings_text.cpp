#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringRef.h>

#include <filesystem>
#include <map>

#include "base/text.h"
#include "report/checked_file.h"

namespace unspool {
namespace {

constexpr size_t kMostPlacesToName = 8;

// Fewer functions than this are shown one by one, though they share a cause.
constexpr size_t kSmallestGroup = 3;

std::string level_of(const ReportedFault& reported, bool colour) {
  const bool is_note = !reported.fails && reported.fault.verdict() == Verdict::note;
  const std::string_view level = reported.fails ? "error" : (is_note ? "note" : "warning");
  if (!colour) return std::string(level);
  return fmt::format("\x1b[1;{}m{}\x1b[0m", reported.fails ? 31 : (is_note ? 36 : 35), level);
}

std::string describe(const CheckedFile& file, const ReportedFault& reported, bool colour) {
  const Explanation& explanation = reported.explanation;
  const Finding& first = reported.fault.first;
  const bool is_unproven = reported.fault.verdict() == Verdict::unproven;
  std::string text = fmt::format("{}: {}: {}{} in {}", printable(file.path),
                                 level_of(reported, colour), is_unproven ? "unproven: " : "",
                                 explanation.headline, printable(reported.place()));
  if (explanation.line) {
    text += fmt::format(
        " ({}:{})", printable(std::filesystem::path(explanation.line->file).filename().string()),
        explanation.line->line);
  }
  if (first.cause != Cause::corrupt_entry && !is_about_stack_map(first.cause)) {
    text += ", for " + (explanation.instruction_count > 0
                            ? counted(explanation.instruction_count, "instruction")
                            : counted(first.range.size(), "byte"));
  }
  text += '\n';

  const bool is_wrong_rule = first.cause == Cause::wrong_value;
  size_t width = 16;
  for (const ListedText& line : explanation.listing) width = std::max(width, line.text.size());
  for (const ListedText& line : explanation.listing) {
    const std::string rule = line.is_first_affected && is_wrong_rule
                                 ? explanation.reason
                                 : explanation.reg + " = " + line.stated;
    text += fmt::format("  {} {:x}  {:<{}}  {}\n", line.is_first_affected ? '>' : ' ', line.address,
                        line.text, width, rule);
  }
  if (!is_wrong_rule) text += fmt::format("  {}.\n", printable(explanation.reason));
  if (!explanation.consequence.empty()) text += fmt::format("  {}\n", explanation.consequence);
  const auto& others = reported.fault.others;
  if (!others.empty()) text += "  The same cause affects";
  for (const Finding& other : others | std::views::take(kMostPlacesToName)) {
    const std::string_view reg = other.reg == kNoRegister || other.reg == first.reg
                                     ? ""
                                     : (other.reg == kPc ? "ra" : file.arch->name_of(other.reg));
    text += fmt::format("{} {}{}{:#x}", &other == others.data() ? "" : ",", reg,
                        reg.empty() ? "" : " at ", other.range.begin);
  }
  if (others.size() > kMostPlacesToName)
    text += fmt::format(" and {} more", others.size() - kMostPlacesToName);
  if (!others.empty()) text += ".\n";
  if (!explanation.fix.empty()) text += fmt::format("  fix: {}\n", explanation.fix);
  return text;
}

std::string describe_group(const CheckedFile& file, std::span<const ReportedFault* const> group,
                           TextStyle style) {
  const bool is_shared = !style.shows_all &&
                         (group.size() >= kSmallestGroup || (group.size() > 1 && !group[0]->fails));
  std::string text;
  for (const ReportedFault* reported : group.first(is_shared ? 1 : group.size()))
    text += describe(file, *reported, style.colour);
  if (!is_shared) return text;
  text += fmt::format("  {} have this cause, among them", counted(group.size(), "finding"));
  for (const ReportedFault* other : group.subspan(1) | std::views::take(kMostPlacesToName)) {
    constexpr size_t kLongestName = 60;
    const std::string place = other->place();
    text += fmt::format(
        "{} {}", other == group[1] ? "" : ",",
        printable(place.size() > kLongestName ? place.substr(0, kLongestName) + "..." : place));
  }
  return text + ".\n";
}

}  // namespace

std::string as_text(const CheckedFile& file, TextStyle style) {
  // What fails the gate comes last, next to the summary.
  std::map<std::pair<bool, int>,
           llvm::MapVector<llvm::StringRef, std::vector<const ReportedFault*>>>
      groups;
  size_t known = 0;
  for (const ReportedFault& reported : file.faults) {
    known += reported.is_known ? 1 : 0;
    if (reported.is_known && !style.shows_all) continue;
    groups[{reported.fails, -std::to_underlying(reported.fault.verdict())}]
          [reported.explanation.cause_key]
              .push_back(&reported);
  }
  std::string text;
  for (const auto& [order, causes] : groups) {
    for (const auto& [key, group] : causes) text += describe_group(file, group, style);
  }
  const std::string path = printable(file.path);
  for (const std::string& line : file.fixed)
    text += fmt::format("{}: fixed since the baseline: {}\n", path, printable(line));
  for (const std::string& line : file.breaches) text += fmt::format("{}: error: {}\n", path, line);
  const CheckSummary& summary = file.summary;
  text += fmt::format("{}: {}: {} proved, {} wrong, {} unproven; {} without rows", path,
                      counted(summary.functions, "function"), summary.proved, summary.wrong,
                      summary.unproven, counted(summary.no_cfi, "place"));
  if (summary.records > 0) {
    text += fmt::format("; {}: {} wrong, {} unproven", counted(summary.records, "stack-map record"),
                        summary.wrong_records, summary.unproven_records);
  }
  return text +
         (known > 0 ? fmt::format("; {} in the baseline\n", counted(known, "finding")) : "\n");
}

}  // namespace unspool
