// Puts faults into words, for any kind of report.
#pragma once

#include "emulator/explain/diagnosis.h"
#include "formats/elf/source_lines.h"

namespace unspool {

struct ListedText {
  Address address;
  std::string text;
  std::string stated;  // the rule in question, before this instruction
  bool is_first_affected;

  bool operator==(const ListedText&) const = default;
};

struct Explanation {
  std::string headline;  // "wrong CFA"
  std::string reg;       // empty if the fault is not about a rule
  std::string stated;
  std::string actual;
  std::string stated_row;
  std::string derived_row;
  std::string reason;
  std::string cause_key;  // equal for faults in different functions that have one cause
  std::optional<SourceLine> line;
  size_t instruction_count = 0;
  std::vector<ListedText> listing;
  std::string consequence;
  std::string fix;

  // The same as lines to add to the file of `line`. Empty unless that is all there is to do.
  std::vector<std::string> new_lines;
  uint32_t new_lines_before = 0;

  bool operator==(const Explanation&) const = default;
};

// "cfa", "ra" or "rbx".
std::string rule_name(const Arch& arch, Register reg);

// Why a function is not simply proved.
std::string_view reason_for(Cause cause);

// All but `line` and `new_lines_before`.
Explanation put_into_words(const Arch& arch, const Diagnosis& diagnosis);

// As GNU as reads it: ".cfi_offset %rbx, -16".
std::string to_string(const Arch& arch, const Directive& directive);

}  // namespace unspool
