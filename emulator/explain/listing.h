#pragma once

#include "emulator/check/finding.h"
#include "formats/elf/binary.h"

namespace unspool {

struct ListingLine {
  Range range;
  std::string text;
  std::optional<Row> stated;
  std::optional<Row> derived;
  bool is_wrong;
};

// Each instruction within `range` that a function reaches, with its stated and derived rows.
void list_instructions(const Binary& binary, Range range,
                       FunctionRef<void(const ListingLine&)> visit);

}  // namespace unspool
