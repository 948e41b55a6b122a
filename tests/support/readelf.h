// The rows that `readelf -wF` prints, in the notation of our command line.
#pragma once

#include <map>

#include "tests/support/tools.h"

namespace unspool::test {

struct ReadelfRow {
  Range range;
  std::string cfa;  // "exp" for an expression
  std::string ra;
  std::map<std::string, std::string>
      saved;  // without those that readelf shows as unchanged or undefined
};

// By address. `section` is ".eh_frame" or ".debug_frame".
std::vector<ReadelfRow> readelf_rows(const Target& target, const std::string& path,
                                     const std::string& section);

}  // namespace unspool::test
