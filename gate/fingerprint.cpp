#include "gate/fingerprint.h"

#include "base/hash.h"
#include "base/text.h"

namespace unspool {
namespace {

// Any change to what is hashed makes the findings in users' baselines new again.
uint64_t hash_facts(const Arch& arch, const Fault& fault, const Explanation& explanation,
                    std::string_view source, std::string_view name, std::optional<uint64_t> code) {
  std::string facts = fmt::format("{} {} {}", name_of(fault.first.cause), source, name);
  if (is_about_stack_map(fault.first.cause)) facts += " " + explanation.reason;
  if (code) facts += hex(*code);
  const auto add = [&](const Finding& finding) {
    if (!finding.is_wrong_rule()) return;
    facts += fmt::format(" {}={}/{}", finding.reg, to_string(arch, finding.stated, finding.reg),
                         to_string(arch, finding.actual.rule_for(finding.reg), finding.reg));
  };
  add(fault.first);
  std::ranges::for_each(fault.others, add);
  return hash_bytes(bytes_of(facts), fault.first.history);
}

}  // namespace

uint64_t fingerprint_of(const Arch& arch, const Diagnosis& diagnosis,
                        const Explanation& explanation) {
  const Fault& fault = diagnosis.fault;
  std::string_view name = diagnosis.symbol == nullptr ? "" : diagnosis.symbol->name;
  // Compilers number the parts that they split off. In Go, a dot ends the package's name.
  if (fault.source != Source::gopclntab) name = name.substr(0, name.find_first_of(".@", 1));
  return hash_facts(arch, fault, explanation, fault.source ? name_of(*fault.source) : "", name,
                    diagnosis.code_hash);
}

uint64_t code_fingerprint_of(const Arch& arch, const Fault& fault, const Explanation& explanation,
                             uint64_t code_hash) {
  return hash_facts(arch, fault, explanation, "", "", code_hash);
}

}  // namespace unspool
