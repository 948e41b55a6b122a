#include <fmt/ranges.h>

#include <filesystem>

#include "base/text.h"
#include "report/check/advice.h"
#include "report/check/formats.h"

namespace unspool {
namespace {

using Group = std::span<const ReportedFault* const>;
using Detail = TextStyle::Detail;

constexpr size_t kMostPlacesToName = 8;

// Fewer failures than this are shown one by one, though they share a cause.
constexpr size_t kSmallestGroup = 3;

std::string level_of(const ReportedFault& reported, bool colour) {
  if (reported.fails) return coloured("error", Colour::red, colour);
  if (reported.harm() == Harm::note || reported.is_incidental || reported.is_known)
    return coloured("note", Colour::cyan, colour);
  return coloured("warning", Colour::magenta, colour);
}

std::string heading_of(const CheckedFile& file, const ReportedFault& reported, bool colour) {
  const Explanation& explanation = *reported.explanation;
  const Finding& first = reported.fault.first;
  std::string text =
      fmt::format("{}{} in {}", reported.harm() == Harm::unproven ? "unproven: " : "",
                  explanation.headline, printable(reported.place()));
  if (explanation.line) {
    const std::filesystem::path source = explanation.line->file;
    text += fmt::format(" ({}:{})", printable(source.filename().string()), explanation.line->line);
  }
  // Other tools, and `dump`, show the rows of .eh_frame, which may be right.
  if (reported.fault.source == Source::sframe) text += ", in .sframe";
  if (first.cause != Cause::corrupt_entry && !is_about_stack_map(first.cause)) {
    text += ", for " + (explanation.instruction_count > 0
                            ? counted(explanation.instruction_count, "instruction")
                            : counted(first.range.size(), "byte"));
  }
  return fmt::format("{}: {}: {}\n", printable(file.name()), level_of(reported, colour),
                     coloured(text, Colour::bold, colour));
}

std::string listing_of(const ReportedFault& reported, bool colour) {
  constexpr size_t kNarrowestColumn = 16;
  const Explanation& explanation = *reported.explanation;
  size_t width = kNarrowestColumn;
  for (const ListedText& line : explanation.listing) width = std::max(width, line.text.size());
  std::string text;
  for (const ListedText& line : explanation.listing) {
    const bool is_wrong = line.is_first_affected && reported.fault.first.is_wrong_rule();
    const std::string rule = is_wrong ? coloured(explanation.reason, Colour::red, colour)
                                      : explanation.reg + " = " + line.stated;
    text += fmt::format("  {} {:x}  {:<{}}  {}\n", line.is_first_affected ? '>' : ' ', line.address,
                        line.text, width, rule);
  }
  return text;
}

std::string other_places_of(const Arch& arch, const Fault& fault) {
  if (fault.others.empty()) return "";
  std::vector<std::string> places;
  for (const Finding& other : fault.others | std::views::take(kMostPlacesToName)) {
    const bool is_same_rule = other.reg == kNoRegister || other.reg == fault.first.reg;
    const std::string address = hex(other.range.begin);
    places.push_back(is_same_rule ? address : rule_name(arch, other.reg) + " at " + address);
  }
  const size_t more = fault.others.size() - places.size();
  return fmt::format("  The same cause affects {}{}.\n", fmt::join(places, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string describe(const CheckedFile& file, const ReportedFault& reported, bool colour) {
  const Explanation& explanation = *reported.explanation;
  std::string text = heading_of(file, reported, colour) + listing_of(reported, colour);
  if (!reported.fault.first.is_wrong_rule())
    text += fmt::format("  {}.\n", printable(explanation.reason));
  if (!explanation.consequence.empty()) text += fmt::format("  {}\n", explanation.consequence);
  text += other_places_of(*file.arch, reported.fault);
  for (const auto& [label, words] :
       {std::pair("fix:", hedged_fix_for(reported)), {"help:", advice_for(file, reported)}}) {
    if (!words.empty())
      text += fmt::format("  {} {}\n", coloured(label, Colour::green, colour), printable(words));
  }
  return text;
}

std::string places_of(Group group) {
  constexpr size_t kLongestName = 60;
  std::vector<std::string> places;
  for (const ReportedFault* each : group | std::views::take(kMostPlacesToName)) {
    const std::string place = each->place();
    places.push_back(
        printable(place.size() > kLongestName ? place.substr(0, kLongestName) + "..." : place));
  }
  return fmt::to_string(fmt::join(places, ", "));
}

std::string describe_group(const CheckedFile& file, Group group, TextStyle style) {
  const size_t smallest_group = group[0]->fails ? kSmallestGroup : 2;
  if (style.detail != Detail::all && group.size() >= smallest_group) {
    return describe(file, *group[0], style.colour) +
           fmt::format("  {} have this cause, among them {}.\n", counted(group.size(), "finding"),
                       places_of(group.subspan(1)));
  }
  std::string text;
  for (const ReportedFault* reported : group) text += describe(file, *reported, style.colour);
  return text;
}

}  // namespace

std::string as_text(const CheckedFile& file, TextStyle style) {
  if (!file.is_selected) return "";
  const std::string name = printable(file.name());
  std::string text;
  size_t incidental = 0;
  for (const Group group : file.faults_by_cause()) {
    const ReportedFault& first = *group[0];
    if (style.detail == Detail::all || first.fails) {
      text += describe_group(file, group, style);
    } else if (style.detail == Detail::causes && !first.is_known) {
      if (first.is_incidental) incidental += group.size();
      if (!first.is_incidental) text += describe_group(file, group, style);
    }
  }
  if (incidental > 0) {
    text += fmt::format("{}: {}: {} in start-up code and PLTs, without rows or unproven\n", name,
                        coloured("note", Colour::cyan, style.colour), counted(incidental, "place"));
  }
  for (const std::string& line : file.breaches)
    text += fmt::format("{}: {}: {}\n", name, coloured("error", Colour::red, style.colour), line);
  if (style.detail == Detail::failures) return text;
  for (const std::string& line : file.fixed)
    text += fmt::format("{}: fixed since the baseline: {}\n", name, printable(line));
  return text + fmt::format("{}: {}\n", name, describe_counts(file.summary, file.coverage));
}

std::string as_text(const CheckRun& run, TextStyle style) {
  std::string text;
  if (run.files > 1 || (run.files == 1 && style.detail == Detail::failures)) {
    text = fmt::format("total of {}: {}\n", counted(run.files, "file"),
                       describe_counts(run.summary, run.coverage));
  }
  const Colour colour = run.result() == CheckRun::Result::passed ? Colour::green : Colour::red;
  text += coloured(name_of(run.result()), colour, style.colour);
  const std::vector<std::string> reasons = reasons_for_result(run);
  if (!reasons.empty()) text += printable(fmt::format(": {}", fmt::join(reasons, "; ")));
  return text + '\n';
}

}  // namespace unspool
