#pragma once

#include "emulator/discover/function_set.h"

namespace unspool {

// Changes the causes of findings by what the rest of the program has shown of their functions.
// `is_whole` says that no caller can have been missed.
void weigh_findings(const Image& image, FunctionSet& set, bool is_whole);

}  // namespace unspool
