// Finds and examines all the code of a binary.
#pragma once

#include "emulator/check/examiner.h"

namespace unspool {

struct Survey {
  std::vector<Range> code;      // reached by some function, with the padding that follows
  std::vector<Range> data;      // in executable sections
  std::vector<Address> starts;  // of the functions that have no FDE
  std::vector<Address> ends;    // of their stretches of code
  std::vector<Finding> findings;
  std::vector<DerivedRange> derived;
  std::vector<Range> outermost;  // the code of the ELF entry point
};

// Starts from the entries and symbols within `scope`, and from whatever they lead to there.
Survey survey(Image& image, const Brief& brief, Range scope = kEveryAddress);

// The same for the code that no entry describes, without following any that one does. Its `data`
// includes the entries.
Survey survey_gaps(Image& image, const Brief& brief);

// The parts of `range` that are not in `known`, which is sorted and disjoint, and are not padding.
std::vector<Range> holes_in(const Image& image, Range range, std::span<const Range> known);

}  // namespace unspool
