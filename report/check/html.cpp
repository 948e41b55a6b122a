// The page is page.html, page.css and page.js, and gets what it shows as JSON.
#include "base/json.h"
#include "base/text.h"
#include "report/check/advice.h"
#include "report/check/formats.h"

namespace unspool {
namespace {

constexpr std::string_view kPage =
#include "report/check/page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "report/check/page.css.inc"
    ;
constexpr std::string_view kScript =
#include "report/check/page.js.inc"
    ;

void write_text(Json& json, const char* key, std::string_view text) {
  if (!text.empty()) json.attribute(key, printable(text));
}

void write_texts(Json& json, const char* key, const std::vector<std::string>& texts) {
  json.attributeArray(key, [&] {
    for (const std::string& text : texts) json.value(printable(text));
  });
}

// An address may not fit in a JavaScript number.
void write_range(Json& json, Range range) {
  json.array([&] {
    json.value(hex(range.begin));
    json.value(hex(range.end));
  });
}

void write_counts(Json& json, const CheckSummary& summary, const Coverage& coverage) {
  json.attribute("functions", summary.functions);
  json.attribute("proved", summary.proved);
  if (coverage.bytes > 0)
    json.attribute("unwindable", percentage(coverage.unwindable_bytes, coverage.bytes));
}

void write_evidence(Json& json, const Arch& arch, const ReportedFault& reported) {
  const Explanation& explanation = *reported.explanation;
  json.attributeArray("listing", [&] {
    for (const ListedText& each : explanation.listing) {
      json.object([&] {
        json.attribute("address", hex(each.address));
        write_text(json, "text", each.text);
        const bool has_rows = each.is_first_affected && !explanation.stated_row.empty();
        write_text(json, "stated",
                   has_rows ? explanation.stated_row : explanation.reg + "=" + each.stated);
        if (has_rows) write_text(json, "derived", explanation.derived_row);
        if (each.is_first_affected) json.attribute("affected", true);
      });
    }
  });
  json.attributeArray("also", [&] {
    for (const Finding& other : reported.fault.others) {
      json.object([&] {
        json.attribute("address", hex(other.range.begin));
        if (other.reg != kNoRegister) write_text(json, "register", rule_name(arch, other.reg));
      });
    }
  });
}

void write_fault(Json& json, const Arch& arch, const ReportedFault& reported) {
  const Explanation& explanation = *reported.explanation;
  json.attribute("fingerprint", fmt::format("{:016x}", reported.fingerprint));
  json.attribute("address", hex(reported.fault.first.range.begin));
  json.attributeBegin("range");
  write_range(json, reported.fault.function);
  json.attributeEnd();
  write_text(json, "place", reported.place());
  write_text(json, "headline", explanation.headline);
  write_text(json, "register", explanation.reg);
  write_text(json, "reason", explanation.reason);
  write_text(json, "consequence", explanation.consequence);
  write_text(json, "fix", hedged_fix_for(reported));
  if (explanation.line)
    write_text(json, "line", fmt::format("{}:{}", explanation.line->file, explanation.line->line));
  write_evidence(json, arch, reported);
}

void write_cause(Json& json, const CheckedFile& file, std::span<const ReportedFault* const> group) {
  const ReportedFault& first = *group[0];
  json.attribute("harm", std::to_underlying(first.harm()));
  write_text(json, "verdict", name_of(first.fault.verdict()));
  write_text(json, "origin", name_of(first.author.origin));
  json.attribute("fails", first.fails);
  json.attribute("known", first.is_known);
  json.attribute("incidental", first.is_incidental);
  // Advice that suits the whole group is given once.
  const std::string advice = advice_for(file, first);
  const bool is_shared = std::ranges::all_of(
      group, [&](const ReportedFault* each) { return advice_for(file, *each) == advice; });
  if (is_shared) write_text(json, "advice", advice);
  json.attributeArray("findings", [&] {
    for (const ReportedFault* each : group) {
      json.object([&] {
        write_fault(json, *file.arch, *each);
        if (!is_shared) write_text(json, "advice", advice_for(file, *each));
      });
    }
  });
}

void write_file(Json& json, const CheckedFile& file) {
  write_text(json, "name", file.name());
  write_text(json, "arch", file.arch->name);
  json.attribute("fails", file.fails());
  write_counts(json, file.summary, file.coverage);
  write_texts(json, "breaches", file.breaches);
  write_texts(json, "warnings", file.warnings);
  write_texts(json, "fixed", file.fixed);
  json.attributeArray("code", [&] {
    for (const Range range : file.code) write_range(json, range);
  });
  json.attributeArray("causes", [&] {
    for (const auto& group : file.faults_by_cause())
      json.object([&] { write_cause(json, file, group); });
  });
}

void write_omissions(Json& json, const char* key, const std::vector<Omission>& omissions) {
  std::vector<std::string> lines;
  for (const Omission& each : omissions) lines.push_back(each.name() + ": " + each.cause);
  write_texts(json, key, lines);
}

void write_run(Json& json, const CheckRun& run) {
  json.attribute("version", UNSPOOL_VERSION);
  write_text(json, "result", name_of(run.result()));
  write_texts(json, "reasons", reasons_for_result(run));
  write_texts(json, "options", run.options);
  json.attribute("hasBaseline", run.has_baseline);
  write_counts(json, run.summary, run.coverage);
  write_omissions(json, "unread", run.omissions.unread);
  write_omissions(json, "skipped", run.omissions.skipped);
  json.attributeArray("harms", [&] {
    for (uint8_t harm = 0; harm <= std::to_underlying(Harm::note); ++harm)
      json.value(json_text(name_of(static_cast<Harm>(harm))));
  });
  json.attributeArray("verdicts", [&] {
    for (const VerdictMeaning& each : verdict_meanings()) {
      json.object([&] {
        write_text(json, "name", name_of(each.verdict));
        write_text(json, "meaning", fmt::format("{} {}", each.full, each.remedy));
      });
    }
  });
}

void fill_in(std::string& page, std::string_view marker, std::string_view text) {
  page.replace(page.find(marker), marker.size(), text);
}

}  // namespace

std::string as_html(std::span<const CheckedFile> files, const CheckRun& run) {
  const std::string data = json_line([&](Json& json) {
    write_run(json, run);
    json.attributeArray("files", [&] {
      for (const CheckedFile& file : files) {
        if (file.is_selected) json.object([&] { write_file(json, file); });
      }
    });
  });
  // Without "<", nothing in the data can end its script element. The page only ever shows it as
  // text.
  std::string escaped;
  for (const char letter : data)
    escaped += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  std::string page(kPage);
  fill_in(page, "@RESULT@", name_of(run.result()));
  fill_in(page, "@STYLE@", kStyle);
  fill_in(page, "@SCRIPT@", kScript);
  fill_in(page, "@DATA@", escaped);
  return page;
}

}  // namespace unspool
