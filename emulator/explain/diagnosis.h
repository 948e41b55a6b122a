// All that a report needs to know of a fault, as data: the code around it, and the edit that mends
// it.
#pragma once

#include <deque>

#include "emulator/check/check.h"
#include "emulator/explain/directives.h"

namespace unspool {

struct ListedInstruction {
  Address address;
  std::string text;
  std::optional<Location> stated;  // the rule in question, before this instruction
  bool stated_signed;
  bool is_first_affected;
};

struct Fix {
  enum class Kind : uint8_t {
    directives_after,
    directives_before,
    restore_state,       // as the last, where an epilogue above has spoilt the row
    describe_prologue,   // in the directives of exidx, which has no rows to mend one by one
    keep_frame_address,  // no register or slot has the CFA, so no directive could give it
  };
  Kind kind;
  ListedInstruction anchor{};  // the instruction that the directives go beside
  std::vector<Directive> directives{};
  std::optional<ListedInstruction> last{};  // after this, the stated row is right again
};

struct Diagnosis {
  Fault fault;
  const Symbol* symbol = nullptr;
  std::optional<uint64_t> code_hash{};  // of a function without a symbol
  Address culprit = 0;                  // the instruction whose source line is to blame

  // These are only for a fault in a rule.
  size_t instruction_count = 0;
  std::vector<ListedInstruction> listing{};  // up to the first that is affected
  std::optional<Fix> fix{};
  std::shared_ptr<const Row> stated_row{};
};

struct Diagnoses {
  CheckSummary summary;
  std::deque<Diagnosis> faults;  // by address; they point into the program
  std::vector<CheckedFunction> functions{};
};

// Checks the program, and looks into each fault.
Diagnoses diagnose(const Program& program, const CheckOptions& options = {});

}  // namespace unspool
