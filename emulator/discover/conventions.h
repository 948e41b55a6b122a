#pragma once

#include "emulator/discover/function.h"

namespace unspool {

// Works out from the call graph what each function need not keep, what it inherits from those that
// jump to it, and whether it is known how it is entered. Returns the summaries that callers should
// apply, of the functions that do not keep the ABI.
Image::Summaries settle_conventions(const Image& image, std::deque<Function>& functions);

}  // namespace unspool
