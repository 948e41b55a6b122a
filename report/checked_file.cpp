#include "report/checked_file.h"

#include "base/text.h"

namespace unspool {

std::string ReportedFault::place() const {
  const Address address = fault.first.range.begin;
  if (!function) return hex(address);
  return demangled(*function) +
         (address == function_address ? "" : "+" + hex(address - function_address));
}

CheckedFile check_and_explain(const Binary& binary, const CheckOptions& options) {
  Report report = check(binary, options);
  CheckedFile file{binary.elf().file().path, &binary.arch(), report.summary, {}, {}};
  for (const Segment& code : binary.elf().code()) file.code.push_back(code.range);
  Explainer explainer(binary, options.table);
  for (Fault& fault : report.faults) {
    Explanation explanation = explainer.explain(fault);
    const Symbol* symbol = std::exchange(explanation.symbol, nullptr);
    file.faults.push_back(
        {std::move(fault), std::move(explanation),
         symbol == nullptr ? std::nullopt : std::optional<std::string>(symbol->name),
         symbol == nullptr ? 0 : symbol->range.begin});
  }
  return file;
}

}  // namespace unspool
