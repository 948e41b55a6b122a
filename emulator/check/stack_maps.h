// Compares the records of a stack map with the code that they describe.
#pragma once

#include "emulator/check/check.h"
#include "emulator/domain/image.h"

namespace unspool {

std::vector<Fault> check_stack_map(const Image& image, const StackMap& map);

}  // namespace unspool
