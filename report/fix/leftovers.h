// What `fix` did and left.
#pragma once

#include "fix/fix.h"

namespace unspool {

std::string as_text(const FixReport& report);
std::string as_json(const FixReport& report);
std::string as_json(const SourceText& edited, const std::string& directory);

}  // namespace unspool
