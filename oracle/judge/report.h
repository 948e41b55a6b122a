#pragma once

#include <set>

#include "oracle/judge/faults.h"

namespace unspool::oracle {

struct ReportOptions {
  std::set<Kind> kinds;     // to list
  unsigned functions = 10;  // at most, of each kind in each file
  unsigned addresses = 2;   // at most, in each function
  bool by_file = false;     // totals for each file, as well as for each architecture
};

// Prints the remarks, worst kind first, then the totals. Returns whether there is any fault.
bool print_report(std::span<const Evidence* const> files, const ReportOptions& options);

}  // namespace unspool::oracle
