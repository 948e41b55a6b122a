#pragma once

#include "emulator/discover/function.h"

namespace unspool {

// The blocks in `hole`, a stretch within an FDE that no function has reached. `known` is sorted.
std::vector<Function> search_hole(const Image& image, FunctionAnalyser& analyser, Range hole,
                                  Mode mode, std::span<const Range> known);

}  // namespace unspool
