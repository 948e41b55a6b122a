// What `check` and repair make of a few lines of assembly, which define the global function `f`.
#pragma once

#include "tests/support/tools.h"

namespace unspool::test {

// Each finding as "wrong at LABEL: register stated actual", or as "CAUSE at LABEL".
std::vector<std::string> findings_in(const std::string& arch, const std::string& source,
                                     const std::string& options = "");

// The rule at each label after repair, as "cfa ra register=rule…", or as its kind.
std::vector<std::string> repaired_rules(const std::string& arch, const std::string& source,
                                        const std::string& labels);

}  // namespace unspool::test
