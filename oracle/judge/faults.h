// Sets the evidence against what unspool said.
#pragma once

#include "oracle/judge/evidence.h"

namespace unspool::oracle {

enum class Kind : uint8_t {
  // Faults of unspool.
  false_proof,   // a proved function has a wrong row
  wrong_repair,  // a derived row is wrong
  lost_row,      // the table has no rule where the stated row is right
  wrong_step,    // the row is right, but the runtime's step with it is not
  false_alarm,   // the rule that a `wrong` finding names was right each time that it ran
  // Its limits.
  unrepaired,  // a wrong stated row is still in the table
  uncovered,   // the table has no rule
  // The oracle's limit.
  no_truth,
};

constexpr std::array<std::string_view, 8> kKindNames{"false-proof", "wrong-repair", "lost-row",
                                                     "wrong-step",  "false-alarm",  "unrepaired",
                                                     "uncovered",   "no-truth"};

constexpr bool is_fault(Kind kind) { return kind <= Kind::false_alarm; }

struct Remark {
  Kind kind;
  Address function;  // where its entry starts, or else its symbol, or else its page
  Address address;
  std::string text;
};

struct Judgement {
  std::vector<Remark> remarks;  // at most one of a kind for an address
  uint64_t addresses = 0;
  uint64_t covered = 0;    // by a right row of the table
  uint64_t repaired = 0;   // of those, by a derived one
  uint64_t confirmed = 0;  // `wrong` findings whose rule was seen to be wrong
};

Judgement judge(const Evidence& evidence);

}  // namespace unspool::oracle
