#pragma once

#include "emulator/examiner.h"

namespace unspool {

// The functions in a stretch that nothing has reached. `hints` are addresses that symbols or code
// refer to, and `modes` are where the instruction set changes, if that is known. Both are sorted.
std::vector<Examination> search_gap(const Image& image, Examiner& examiner, Range gap,
                                    std::span<const CodeAddress> hints, std::span<const CodeAddress> modes);

}  // namespace unspool
