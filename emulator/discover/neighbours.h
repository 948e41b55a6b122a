// A linker keeps the code of one language together, so what a function does not show of its
// conventions, its neighbours may.
#pragma once

#include "emulator/discover/function.h"

namespace unspool {

struct Votes {
  size_t in_favour = 0;
  size_t against = 0;
  size_t decisive = 0;  // a stronger sign than a vote in favour, for those who ask for one
};

// Marks each function whose neighbours' votes carry. At either end of such code half the neighbours
// are of another kind, so the mark also spreads as far as the first function that votes against.
std::vector<bool> put_to_neighbours(const Functions& functions,
                                    FunctionRef<Votes(uint32_t index)> votes_of,
                                    FunctionRef<bool(const Votes&)> carries);

}  // namespace unspool
