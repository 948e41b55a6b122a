// The result of checking one file, with all that any report of it needs.
#pragma once

#include "report/wording.h"

namespace unspool {

struct ReportedFault {
  Fault fault;
  Explanation explanation;
  std::optional<std::string> function;  // its symbol
  Address function_address = 0;         // of that symbol
  bool fails = false;                   // the gate
  bool is_known = false;                // to the baseline

  // "mul_add+0x1", demangled, or the address. It may hold any bytes.
  std::string place() const;
};

struct CheckedFile {
  std::string path;
  const Arch* arch;
  CheckSummary summary;
  std::vector<ReportedFault> faults;
  std::vector<Range> code;
  std::vector<std::string> fixed{};     // what the baseline lists, and is gone
  std::vector<std::string> breaches{};  // of the gate, other than by a fault
};

CheckedFile as_checked_file(const Binary& binary, Diagnoses diagnoses);

std::string as_json(const CheckedFile& file);
std::string as_sarif(std::span<const CheckedFile> files, bool has_baseline);
std::string as_html(std::span<const CheckedFile> files);

struct TextStyle {
  bool colour = false;
  bool shows_all = false;  // every finding, and not only one for each cause
};
std::string as_text(const CheckedFile& file, TextStyle style);

}  // namespace unspool
