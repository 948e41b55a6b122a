// Two builds, as `diff` prints them.
#pragma once

#include "compiler/difference.h"

namespace unspool {

struct TableFigures {
  std::string path;
  uwt_header header;
  double insns_per_frame;
};

struct BuildComparison {
  Difference difference;
  TableFigures old_table;
  TableFigures new_table;
};

std::string as_json(const BuildComparison& comparison);
std::string as_text(const BuildComparison& comparison, bool colour);

}  // namespace unspool
