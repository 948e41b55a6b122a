#pragma once

#include "emulator/check/examiner.h"

namespace unspool {

// What the rest of the binary says about a gap. Each list is sorted.
struct Surroundings {
  std::span<const Range> known;           // code and data
  const llvm::DenseSet<Address>& starts;  // of the functions in `known`
  std::span<const CodeAddress> hints;     // addresses that symbols or code refer to
  std::span<const CodeAddress> modes;     // where the instruction set changes, if the file says
};

// The functions in a stretch that nothing has reached.
std::vector<Examination> search_gap(const Image& image, Examiner& examiner, Range gap,
                                    const Surroundings& around);

}  // namespace unspool
