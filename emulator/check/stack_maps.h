// Compares the records of a stack map with the code that they describe.
#pragma once

#include "emulator/check/check.h"
#include "emulator/flow/image.h"

namespace unspool {

std::vector<Fault> check_records(const Image& image, const StackMap& map);

}  // namespace unspool
