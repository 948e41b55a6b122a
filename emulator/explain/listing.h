#pragma once

#include "emulator/domain/finding.h"
#include "formats/program.h"

namespace unspool {

struct ListingLine {
  Range range;
  std::string text;
  bool is_wrong;
};

// Neighbouring instructions that have the same rows.
struct ListingRun {
  std::optional<Row> stated;
  std::optional<Row> derived;
  std::vector<ListingLine> lines{};
};

using ListingPart = std::vector<ListingRun>;  // never empty

// Each instruction within `ranges` that a function reaches, with its stated and derived rows. They
// come in order, a few parts at a time. There is at least one range, and they are sorted and
// disjoint.
void list_instructions(const Program& program, std::span<const Range> ranges,
                       FunctionRef<void(std::span<const ListingPart>)> visit);

}  // namespace unspool
