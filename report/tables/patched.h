// What `patch` and `export --to debug-file` say of each file.
#pragma once

#include "patcher/patch.h"

namespace unspool {

std::string as_json(const File& input, const std::string& output, const Patched& patched);
std::string as_text(const File& input, const std::string& output, const Patched& patched);

}  // namespace unspool
