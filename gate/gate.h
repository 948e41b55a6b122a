// What fails a check.
#pragma once

#include "report/check/checked_file.h"

namespace unspool {

struct Gate {
  std::vector<std::string> fail_on;  // the names of verdicts, besides `wrong`
  std::optional<double> min_proved;  // a percentage
  bool selects_some = false;         // --only or --origin is given
  bool accepts_findings = false;     // as when a baseline is written

  // Marks the faults that fail, and adds the breaches. A baseline has to be applied first.
  void apply(CheckedFile& file) const;

  // Whether the selection left out all of the file, and with it a failure that may be the user's.
  bool may_have_missed(const CheckedFile& file) const;

  // Once every file is in the run.
  static void apply(CheckRun& run);
};

}  // namespace unspool
