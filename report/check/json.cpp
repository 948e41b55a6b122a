#include "base/json.h"
#include "base/text.h"
#include "report/check/advice.h"
#include "report/check/formats.h"

namespace unspool {
namespace {

llvm::json::Value text_or_null(std::string_view text) {
  return text.empty() ? nullptr : json_text(text);
}

void write_fault(Json& json, const CheckedFile& file, const ReportedFault& reported) {
  const Fault& fault = reported.fault;
  const Explanation& explanation = *reported.explanation;
  json.attribute("verdict", json_text(name_of(fault.verdict())));
  if (!reported.section.empty()) json.attribute("section", json_text(reported.section));
  json.attribute("address", hex(fault.first.range.begin));
  json.attribute("end", hex(fault.first.range.end));
  json.attribute("function", text_or_null(reported.function.value_or("")));
  json.attribute("function_start", hex(fault.function.begin));
  json.attribute("register", text_or_null(explanation.reg));
  json.attribute("stated", text_or_null(explanation.stated));
  json.attribute("actual", text_or_null(explanation.actual));
  json.attribute("at_call", fault.first.at_call);
  json.attribute("cause", json_text(name_of(fault.first.cause)));
  json.attribute("reason", json_text(explanation.reason));
  json.attribute("fingerprint", fmt::format("{:016x}", reported.fingerprint));
  json.attribute("origin", json_text(name_of(reported.author.origin)));
  json.attribute("fails", reported.fails);
  if (fault.source) json.attribute("source", json_text(name_of(*fault.source)));
  for (const auto& [key, text] : {std::pair("compiler", reported.author.compiler),
                                  {"fix", fix_for(reported)},
                                  {"advice", advice_for(file, reported)}}) {
    if (!text.empty()) json.attribute(key, json_text(text));
  }
  if (reported.is_known) json.attribute("in_baseline", true);
  if (explanation.line) {
    json.attribute("source_file", json_text(explanation.line->file));
    json.attribute("source_line", explanation.line->line);
  }
  if (fault.others.empty()) return;
  json.attributeArray("also", [&] {
    for (const Finding& other : fault.others) {
      json.object([&] {
        json.attribute("address", hex(other.range.begin));
        json.attribute("end", hex(other.range.end));
        if (other.reg != kNoRegister)
          json.attribute("register", json_text(rule_name(*file.arch, other.reg)));
      });
    }
  });
}

}  // namespace

std::string as_json(const CheckedFile& file) {
  return json_line([&](Json& json) {
    write_input(json, file.path, file.member);
    json.attribute("arch", json_text(file.arch->name));
    json.attribute("passed", !file.fails());
    json.attributeObject("summary", [&] {
      json.attribute("functions", file.summary.functions);
      json.attribute("proved", file.summary.proved);
      json.attribute("wrong", file.summary.wrong);
      json.attribute("unproven", file.summary.unproven);
      json.attribute("no_cfi", file.summary.no_cfi);
      json.attribute("code_bytes", file.coverage.bytes);
      json.attribute("unwindable_bytes", file.coverage.unwindable_bytes);
    });
    if (file.summary.records > 0) {
      json.attributeObject("safepoints", [&] {
        json.attribute("records", file.summary.records);
        json.attribute("wrong", file.summary.wrong_records);
        json.attribute("unproven", file.summary.unproven_records);
      });
    }
    json.attributeArray("findings", [&] {
      for (const ReportedFault& fault : file.faults)
        json.object([&] { write_fault(json, file, fault); });
    });
    for (const auto& [key, lines] :
         {std::pair("fixed", &file.fixed), std::pair("gate_failures", &file.breaches),
          std::pair("warnings", &file.warnings)}) {
      if (lines->empty()) continue;
      json.attributeArray(key, [&] {
        for (const std::string& line : *lines) json.value(json_text(line));
      });
    }
  });
}

}  // namespace unspool
