#include "tests/support/findings.h"

#include <map>

namespace unspool::test {
namespace {

std::string link_f(const std::string& arch, const std::string& source) {
  return assemble(target(arch), ".globl f\n.type f, %function\n" + source);
}

}  // namespace

std::vector<std::string> findings_in(const std::string& arch, const std::string& source,
                                     const std::string& options) {
  const std::string path = link_f(arch, source);
  const Binary binary(map_file(path));
  std::vector<std::string> findings;
  for (const auto& finding :
       objects_at(unspool_json("check " + path + " " + options).at(0), "findings")) {
    if (finding.getString("origin") == "linker") continue;
    const auto label = std::ranges::find_if(binary.symbols(), [&](const Symbol& symbol) {
      return symbol.range.begin == address_at(finding, "address") &&
             symbol.kind != Symbol::Kind::mapping;
    });
    const std::string place =
        label == binary.symbols().end() ? text_at(finding, "address") : std::string(label->name);
    if (text_at(finding, "cause") != "wrong-value") {
      findings.push_back(text_at(finding, "cause") + " at " + place);
      continue;
    }
    findings.push_back(fmt::format("wrong at {}: {} {} {}{}", place, text_at(finding, "register"),
                                   text_at(finding, "stated"), text_at(finding, "actual"),
                                   finding.getBoolean("at_call") == true ? ", at a call" : ""));
  }
  return findings;
}

std::vector<std::string> repaired_rules(const std::string& arch, const std::string& source,
                                        const std::string& labels) {
  std::vector<std::string> rules;
  for (const auto& row : unspool_json(
           fmt::format("lookup --repair --registers all {} {}", link_f(arch, source), labels))) {
    if (text_at(row, "kind") != "rule") {
      rules.push_back(text_at(row, "kind"));
      continue;
    }
    std::map<std::string, std::string> saved;
    for (const auto& [name, rule] : object_at(row, "saved"))
      saved[name.str()] = rule.getAsString().value_or("");
    std::string text = text_at(row, "cfa") + " " + text_at(row, "ra");
    for (const auto& [name, rule] : saved) text += fmt::format(" {}={}", name, rule);
    rules.push_back(text);
  }
  return rules;
}

}  // namespace unspool::test
