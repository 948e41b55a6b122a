#include "base/json.h"
#include "base/text.h"
#include "report/checked_file.h"

namespace unspool {
namespace {

constexpr std::string_view kPage =
#include "report/page.html.inc"
    ;

void write_fault(Json& json, const ReportedFault& reported) {
  const Explanation& explanation = reported.explanation;
  const Finding& first = reported.fault.first;
  json.attribute("verdict", json_text(name_of(reported.fault.verdict())));
  json.attribute("address", hex(first.range.begin));
  json.attribute("range", llvm::json::Array{hex(reported.fault.function.begin),
                                            hex(reported.fault.function.end)});
  json.attribute("known", reported.is_known);
  const std::string line =
      explanation.line ? fmt::format("{}:{}", explanation.line->file, explanation.line->line) : "";
  for (const auto& [key, text] : {std::pair("place", reported.place()),
                                  {"headline", explanation.headline},
                                  {"reason", explanation.reason},
                                  {"consequence", explanation.consequence},
                                  {"fix", explanation.fix},
                                  {"line", line}}) {
    if (!text.empty()) json.attribute(key, printable(text));
  }
  json.attributeArray("listing", [&] {
    for (const ListedText& each : explanation.listing) {
      const bool has_rows = each.is_first_affected && !explanation.stated_row.empty();
      json.value(
          llvm::json::Array{hex(each.address), each.text,
                            has_rows ? explanation.stated_row : explanation.reg + "=" + each.stated,
                            has_rows ? explanation.derived_row : "", each.is_first_affected});
    }
  });
}

}  // namespace

std::string as_html(std::span<const CheckedFile> files) {
  const std::string data = json_line([&](Json& json) {
    json.attributeArray("files", [&] {
      for (const CheckedFile& file : files) {
        json.object([&] {
          json.attribute("path", printable(file.path));
          json.attribute("arch", json_text(file.arch->name));
          const CheckSummary& summary = file.summary;
          json.attribute("counts", llvm::json::Object{{"proved", summary.proved},
                                                      {"wrong", summary.wrong},
                                                      {"unproven", summary.unproven},
                                                      {"no-cfi", summary.no_cfi}});
          json.attributeArray("code", [&] {
            for (const Range range : file.code)
              json.value(llvm::json::Array{hex(range.begin), hex(range.end)});
          });
          json.attributeArray("findings", [&] {
            for (const ReportedFault& fault : file.faults)
              json.object([&] { write_fault(json, fault); });
          });
        });
      }
    });
  });
  // Without "<", nothing in the data can end its script element. The page only ever shows it as
  // text.
  constexpr std::string_view kMarker = "@DATA@";
  std::string page(kPage.substr(0, kPage.find(kMarker)));
  for (const char letter : data)
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return page += kPage.substr(kPage.find(kMarker) + kMarker.size());
}

}  // namespace unspool
