// SARIF 2.1.0, which code-review tools show beside the source.
#include <llvm/ADT/StringExtras.h>

#include <filesystem>

#include "base/json.h"
#include "base/text.h"
#include "report/checked_file.h"

namespace unspool {
namespace {

using llvm::json::Array;
using llvm::json::Object;

// Relative to the current directory where it is below that, as review tools expect.
std::string uri_of(const std::string& file) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path path = fs::path(file).lexically_normal();
  const fs::path relative = path.lexically_relative(fs::current_path(ignored));
  const bool is_below = !relative.empty() && *relative.begin() != "..";
  std::string uri = path.is_absolute() && !is_below ? "file://" : "";
  for (const char letter : (is_below ? relative : path).string()) {
    const bool is_plain = llvm::isAlnum(letter) || std::string_view("/-._~").contains(letter);
    uri += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return uri;
}

Object location_of(const CheckedFile& file, const ReportedFault& reported) {
  const std::optional<SourceLine>& line = reported.explanation.line;
  Object physical{{"artifactLocation", Object{{"uri", uri_of(line ? line->file : file.path)}}}};
  if (line) physical["region"] = Object{{"startLine", line->line}};
  physical["address"] = Object{{"absoluteAddress", reported.fault.first.range.begin},
                               {"length", reported.fault.first.range.size()}};
  Object location{{"physicalLocation", std::move(physical)}};
  if (reported.function)
    location["logicalLocations"] =
        Array{Object{{"name", json_text(demangled(*reported.function))}, {"kind", "function"}}};
  return location;
}

Object result_of(const CheckedFile& file, const ReportedFault& reported, bool has_baseline) {
  const Explanation& explanation = reported.explanation;
  std::string message = fmt::format("{}: {} in {}: {}.", file.path, explanation.headline,
                                    reported.place(), explanation.reason);
  if (!explanation.consequence.empty()) message += " " + explanation.consequence;
  if (!explanation.fix.empty()) message += " Fix: " + explanation.fix;
  const bool is_minor = reported.is_known || reported.fault.verdict() == Verdict::note;
  Object result{{"ruleId", json_text(name_of(reported.fault.verdict()))},
                {"level", reported.fails ? "error" : (is_minor ? "note" : "warning")},
                {"message", Object{{"text", printable(message)}}},
                {"locations", Array{location_of(file, reported)}},
                {"partialFingerprints", Object{{"unspool/v1", explanation.fingerprint}}}};
  if (has_baseline) result["baselineState"] = reported.is_known ? "unchanged" : "new";
  return result;
}

}  // namespace

std::string as_sarif(std::span<const CheckedFile> files, bool has_baseline) {
  Array rules;
  for (const auto& [verdict, text] :
       {std::pair(Verdict::wrong, "An unwind row or a stack-map record gives a wrong value"),
        {Verdict::unproven, "An unwind row or a stack-map record could not be proved"},
        {Verdict::no_cfi, "Code has no unwind rows"},
        {Verdict::note, "An unwind row is right only by luck"}}) {
    rules.push_back(
        Object{{"id", json_text(name_of(verdict))}, {"shortDescription", Object{{"text", text}}}});
  }
  Array results;
  for (const CheckedFile& file : files) {
    for (const ReportedFault& reported : file.faults)
      results.push_back(result_of(file, reported, has_baseline));
  }
  Object driver{{"name", "unspool"}, {"version", UNSPOOL_VERSION}, {"rules", std::move(rules)}};
  return json_line([&](Json& json) {
    json.attribute("$schema", "https://json.schemastore.org/sarif-2.1.0.json");
    json.attribute("version", "2.1.0");
    json.attribute("runs", Array{Object{{"tool", Object{{"driver", std::move(driver)}}},
                                        {"results", std::move(results)}}});
  });
}

}  // namespace unspool
