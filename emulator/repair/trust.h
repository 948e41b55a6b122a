#pragma once

#include "emulator/discover/discovery.h"

namespace unspool {

// Takes from the functions those of their derived rows that may replace or add to the stated ones.
std::vector<DerivedRange> trusted_rows(const Image& image, Discovery& found);

}  // namespace unspool
