#include "report/checked_file.h"

#include "base/text.h"

namespace unspool {

std::string ReportedFault::place() const {
  const Address address = fault.first.range.begin;
  if (!function) return hex(address);
  return demangled(*function) +
         (address == function_address ? "" : "+" + hex(address - function_address));
}

CheckedFile as_checked_file(const Binary& binary, Diagnoses diagnoses) {
  CheckedFile file{binary.file().path, &binary.arch(), diagnoses.summary, {}, {}};
  for (const Segment& code : binary.code()) file.code.push_back(code.range);
  SourceLines lines(binary);
  for (Diagnosis& diagnosis : diagnoses.faults) {
    Explanation explanation = put_into_words(binary.arch(), diagnosis);
    if (diagnosis.fault.verdict() != Verdict::note) explanation.line = lines.at(diagnosis.culprit);
    ReportedFault reported{std::move(diagnosis.fault), std::move(explanation), std::nullopt};
    if (diagnosis.symbol != nullptr) {
      reported.function = diagnosis.symbol->name;
      reported.function_address = diagnosis.symbol->range.begin;
    }
    file.faults.push_back(std::move(reported));
  }
  return file;
}

}  // namespace unspool
