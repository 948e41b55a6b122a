// What `compile` says of each sidecar.
#pragma once

#include "compiler/store.h"

namespace unspool {

std::string as_json(const File& file, const Stored& stored);
std::string as_text(const Stored& stored);

}  // namespace unspool
