// The result of a check, with all that any report of it needs. gate/ fills it in.
#pragma once

#include <deque>

#include "formats/inputs/search.h"
#include "report/check/wording.h"

namespace unspool {

// Who wrote a piece of code, and so who can mend its rows.
enum class Origin : uint8_t { assembly, compiler, linker, startup, unknown };
constexpr std::array kOriginNames{"assembly", "compiler", "linker", "startup", "unknown"};
inline std::string_view name_of(Origin origin) {
  return kOriginNames.at(std::to_underlying(origin));
}

struct Author {
  Origin origin = Origin::unknown;
  std::string compiler{};  // "GNU C17 12.2.0", if that is known
  std::string source{};    // the file that it was given, if that is known
};

// What a finding costs its users, worst first. Exceptions need rows at calls, and only profilers
// and debuggers need them between.
enum class Harm : uint8_t {
  wrong_at_call,
  missing_at_call,
  wrong_between_calls,
  missing_between_calls,
  unproven,
  note,
};

struct ReportedFault {
  Fault fault;
  std::shared_ptr<const Explanation> explanation;  // a million functions may have the same
  std::optional<std::string> function;             // its symbol
  Address function_address = 0;                    // of that symbol
  std::string section{};  // in an object file, where every address is an offset into it
  Author author{};
  uint64_t fingerprint = 0;       // see gate/fingerprint.h
  uint64_t code_fingerprint = 0;  // only where a baseline is read or written, as is the next
  uint32_t calls = 0;             // that are made where its rows are wrong or missing
  bool is_incidental = false;     // start-up code or a linker's stub, and not wrong: it never fails
  bool fails = false;             // the gate
  bool is_known = false;          // to the baseline

  // "mul_add+0x1", demangled, or the address. It may hold any bytes.
  std::string place() const;
  Harm harm() const;
};

// These leave out start-up code and linkers' stubs, unless the user selected them.
struct Coverage {
  uint64_t functions = 0;  // with rows or without
  uint64_t proved_functions = 0;
  uint64_t bytes = 0;
  uint64_t unwindable_bytes = 0;  // that have a row, which is not known to be wrong
};

struct CheckedFile {
  std::string path;
  std::string member;
  const Arch* arch;
  CheckSummary summary{};  // of what is selected, as are the next two
  Coverage coverage{};
  std::deque<ReportedFault> faults{};      // by address
  std::deque<ReportedFault> unselected{};  // never reported, but a baseline may list them
  std::vector<Range> code{};
  bool is_selected = true;              // some of it is
  bool has_rows = true;                 // other than those that come with any file of its kind
  std::vector<std::string> fixed{};     // what the baseline lists, and is gone
  std::vector<std::string> breaches{};  // of the gate, other than by a fault
  std::vector<std::string> warnings{};

  std::string name() const { return name_of_input(path, member); }
  bool fails() const;

  // The faults that have one cause stand together, and the most harmful come first.
  std::vector<std::vector<const ReportedFault*>> faults_by_cause() const;
};

// A whole run of `check`.
struct CheckRun {
  enum class Result : uint8_t { passed, failed, incomplete };

  std::vector<std::string> options{};  // those that decide the result, as they were typed
  bool has_baseline = false;
  Omissions omissions{};
  std::vector<std::string> breaches{};  // of the gate, by no one file
  std::vector<std::string> errors{};    // other than an unread file

  uint64_t files = 0;
  uint64_t failed_files = 0;
  uint64_t failing_faults = 0;
  uint64_t known_faults = 0;
  CheckSummary summary{};
  Coverage coverage{};

  void add(const CheckedFile& file);
  Result result() const;
};

}  // namespace unspool
