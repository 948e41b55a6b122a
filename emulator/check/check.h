// The verdict on every entry of a program, and the findings behind it.
#pragma once

#include "emulator/check/record_problem.h"
#include "formats/program.h"
#include "formats/unwind/stack_map.h"

namespace unspool {

struct CheckOptions {
  bool calls_only = false;

  // Rows to check in place of the binary's own, and the registers that they speak of.
  const RowSource* table = nullptr;
  RegisterSet tracked{};

  // Reads the stack map to check in place of the binary's own.
  std::function<StackMap()> stack_map{};
};

// One cause in one function. `first` describes the lowest address that it affects.
struct Fault {
  Finding first;
  Range function;
  std::optional<Source> source;
  std::vector<Finding> others{};  // the same cause at other places, or for other registers
  std::string damage{};           // for a corrupt entry or stack map, what its reader said
  std::optional<RecordProblem> record{};

  Verdict verdict() const { return verdict_of(first.cause); }
};

struct CheckSummary {
  uint64_t functions = 0;
  uint64_t proved = 0;
  uint64_t wrong = 0;
  uint64_t unproven = 0;
  uint64_t no_cfi = 0;
  uint64_t records = 0;  // of the stack map
  uint64_t wrong_records = 0;
  uint64_t unproven_records = 0;

  void add_function(Verdict verdict);
};

// One entry of a source of rows, with the worst verdict of its findings.
struct CheckedFunction {
  Range range;
  Verdict verdict;
  Source source;
};

struct Report {
  CheckSummary summary;
  std::vector<Fault> faults;  // by address
  std::vector<CheckedFunction> functions{};
};

Report check(const Program& program, const CheckOptions& options = {});

}  // namespace unspool
