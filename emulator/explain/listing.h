#pragma once

#include "emulator/domain/finding.h"
#include "formats/program.h"

namespace unspool {

struct ListingLine {
  Range range;
  std::string text;
  std::optional<Row> stated;
  std::optional<Row> derived;
  bool is_wrong;
};

// Each instruction within `range` that a function reaches, with its stated and derived rows.
void list_instructions(const Program& program, Range range,
                       FunctionRef<void(const ListingLine&)> visit);

}  // namespace unspool
