#pragma once

#include "emulator/repair/derive.h"

namespace unspool {

// Those of the derived rows that may replace or add to the stated ones: reconciled, and in order.
void for_each_trusted_row(const Image& image, const Discovery& found,
                          FunctionRef<void(DerivedRange)> visit);

}  // namespace unspool
