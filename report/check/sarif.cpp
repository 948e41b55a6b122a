// It has every property that GitHub's code scanning documents as required. That shows only
// results, so an unread input and a breach of the gate are results too.
#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <map>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "report/check/advice.h"
#include "report/check/formats.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUnreadRule = "unread-input";
constexpr const char* kBreachRule = "gate";

// Relative to `directory` where it is below that, as review tools expect.
std::string uri_of(const std::string& file, const fs::path& directory) {
  const fs::path path = fs::path(file).lexically_normal();
  const fs::path relative = path.lexically_relative(directory);
  const bool is_below = !relative.empty() && *relative.begin() != "..";
  std::string uri = path.is_absolute() && !is_below ? "file://" : "";
  for (const char letter : (is_below ? relative : path).string()) {
    const bool is_plain = llvm::isAlnum(letter) || std::string_view("/-._~").contains(letter);
    uri += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return uri;
}

void write_text(Json& json, const char* key, std::string_view text) {
  json.attributeObject(key, [&] { json.attribute("text", printable(text)); });
}

void write_rule(Json& json, std::string_view id, const char* brief, const char* full,
                const char* help) {
  json.object([&] {
    json.attribute("id", json_text(id));
    write_text(json, "shortDescription", brief);
    write_text(json, "fullDescription", full);
    write_text(json, "help", help);
  });
}

void write_driver(Json& json) {
  json.attribute("name", "unspool");
  json.attribute("version", UNSPOOL_VERSION);
  json.attributeArray("rules", [&] {
    for (const VerdictMeaning& each : verdict_meanings()) {
      if (each.verdict != Verdict::proved)
        write_rule(json, name_of(each.verdict), each.brief, each.full, each.remedy);
    }
    write_rule(json, kUnreadRule, "An input could not be read",
               "Nothing is known of this input, so the check is incomplete.",
               "Mend or remove the input.");
    write_rule(json, kBreachRule, "A file fails the gate as a whole",
               "The file has no unwind rows, or too few of its functions are proved.",
               "See the other findings of this file.");
  });
}

void write_invocation(Json& json, const CheckRun& run) {
  const auto notify = [&](const char* level, const std::string& message) {
    json.object([&] {
      json.attribute("level", level);
      write_text(json, "message", message);
    });
  };
  json.attribute("executionSuccessful", run.result() != CheckRun::Result::incomplete);
  json.attribute("exitCode", std::to_underlying(run.result()));
  json.attributeArray("toolExecutionNotifications", [&] {
    for (const std::string& error : run.errors) notify("error", error);
    for (const std::string& breach : run.breaches) notify("error", breach);
    for (const Omission& each : run.omissions.unread)
      notify("error", each.name() + ": " + each.cause);
    for (const Omission& each : run.omissions.skipped)
      notify("warning", fmt::format("skipped {}: {}", each.name(), each.cause));
  });
}

// The fields of an object, without its braces.
std::string fields_of(FunctionRef<void(Json&)> write) {
  const std::string object = json_line(write);
  return object.substr(1, object.rfind('}') - 1);
}

std::string message_of(const CheckedFile& file, const ReportedFault& reported) {
  const Explanation& explanation = *reported.explanation;
  std::string message = fmt::format("{}: {} in {}: {}.", file.name(), explanation.headline,
                                    reported.place(), explanation.reason);
  if (!explanation.consequence.empty()) message += " " + explanation.consequence;
  if (const std::string fix = hedged_fix_for(reported); !fix.empty())
    message += " Fix: " + fix + ".";
  if (const std::string advice = advice_for(file, reported); !advice.empty())
    message += " Help: " + advice + ".";
  return message;
}

void write_edit(Json& json, const Explanation& explanation, const std::string& uri) {
  using llvm::json::Array;
  using llvm::json::Object;
  const uint32_t line = explanation.new_lines_before;
  std::string text;
  for (const std::string& directive : explanation.new_lines) text += "\t" + directive + "\n";
  Object replacement{
      {"deletedRegion",
       Object{{"startLine", line}, {"startColumn", 1}, {"endLine", line}, {"endColumn", 1}}},
      {"insertedContent", Object{{"text", text}}}};
  Object change{{"artifactLocation", Object{{"uri", uri}}},
                {"replacements", Array{std::move(replacement)}}};
  json.attribute("fixes",
                 Array{Object{{"description", Object{{"text", printable(explanation.fix)}}},
                              {"artifactChanges", Array{std::move(change)}}}});
}

const char* level_of(const ReportedFault& reported) {
  if (reported.fails) return "error";
  const bool is_slight =
      reported.is_known || reported.is_incidental || reported.harm() == Harm::note;
  return is_slight ? "note" : "warning";
}

}  // namespace

struct SarifWriter::Result {
  std::string_view rule;
  const char* level;
  std::string message;
  SourceLine line;  // the first of the binary, if there is no source
  uint64_t fingerprint;
  size_t occurrence = 1;  // of that fingerprint
  const ReportedFault* reported = nullptr;
};

SarifWriter::SarifWriter(Sink sink, bool has_baseline)
    : sink_(std::move(sink)), has_baseline_(has_baseline) {
  std::error_code ignored;
  directory_ = fs::current_path(ignored);
  sink_(fmt::format(R"({{"$schema":"https://json.schemastore.org/sarif-2.1.0.json",)"
                    R"("version":"2.1.0","runs":[{{"tool":{{"driver":{{{}}}}},"results":[)",
                    fields_of(write_driver)));
}

void SarifWriter::write(const Result& result) {
  const ReportedFault* reported = result.reported;
  const auto write_location = [&](Json& json) {
    json.attributeObject("physicalLocation", [&] {
      json.attributeObject("artifactLocation",
                           [&] { json.attribute("uri", uri_of(result.line.file, directory_)); });
      json.attributeObject("region", [&] {
        json.attribute("startLine", result.line.line);
        json.attribute("startColumn", 1);
        json.attribute("endLine", result.line.line);
        json.attribute("endColumn", 2);
      });
      if (reported == nullptr) return;
      json.attributeObject("address", [&] {
        json.attribute("absoluteAddress", reported->fault.first.range.begin);
        json.attribute("length", reported->fault.first.range.size());
      });
    });
    if (reported == nullptr || !reported->function) return;
    json.attributeArray("logicalLocations", [&] {
      json.object([&] {
        json.attribute("name", json_text(demangled(*reported->function)));
        json.attribute("kind", "function");
      });
    });
  };
  const std::string fields = fields_of([&](Json& json) {
    json.attribute("ruleId", json_text(result.rule));
    json.attribute("level", result.level);
    write_text(json, "message", result.message);
    json.attributeArray("locations", [&] { json.object([&] { write_location(json); }); });
    json.attributeObject("partialFingerprints", [&] {
      const std::string fingerprint = fmt::format("{:016x}", result.fingerprint);
      json.attribute("unspool/v1", fingerprint);
      json.attribute("primaryLocationLineHash",
                     fmt::format("{}:{}", fingerprint, result.occurrence));
    });
    if (has_baseline_)
      json.attribute("baselineState",
                     reported != nullptr && reported->is_known ? "unchanged" : "new");
    if (reported == nullptr) return;
    if (reported->author.origin == Origin::assembly && !reported->explanation->new_lines.empty())
      write_edit(json, *reported->explanation, uri_of(result.line.file, directory_));
    json.attributeObject("properties", [&] {
      json.attribute("origin", json_text(name_of(reported->author.origin)));
      json.attribute("at_call", reported->fault.first.at_call);
    });
  });
  sink_(fmt::format("{}{{{}}}", std::exchange(is_first_result_, false) ? "" : ",", fields));
}

void SarifWriter::add(const CheckedFile& file) {
  // Occurrences are counted by address, so that they do not change with what the baseline has.
  std::map<uint64_t, size_t> seen;
  std::map<const ReportedFault*, size_t> occurrences;
  for (const ReportedFault& each : file.faults) occurrences[&each] = ++seen[each.fingerprint];
  // The members of a package share its URI.
  const uint64_t member =
      file.member.empty() ? 0 : hash_bytes(bytes_of(fs::path(file.member).filename().native()));
  for (const auto& group : file.faults_by_cause()) {
    for (const ReportedFault* each : group) {
      write({name_of(each->fault.verdict()), level_of(*each), message_of(file, *each),
             each->explanation->line.value_or(SourceLine{file.path, 1}), each->fingerprint ^ member,
             occurrences[each], each});
    }
  }
  size_t count = 0;
  for (const std::string& breach : file.breaches)
    write({kBreachRule, "error", file.name() + ": " + breach, {file.path, 1}, member, ++count});
}

void SarifWriter::finish(const CheckRun& run) {
  for (const Omission& each : run.omissions.unread) {
    write({kUnreadRule,
           "error",
           each.name() + ": " + each.cause,
           {each.path, 1},
           hash_bytes(bytes_of(each.member))});
  }
  sink_(fmt::format("],\"invocations\":[{{{}}}]}}]}}\n",
                    fields_of([&](Json& json) { write_invocation(json, run); })));
}

}  // namespace unspool
