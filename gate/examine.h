#pragma once

#include "gate/selection.h"

namespace unspool {

struct ExamineOptions {
  CheckOptions check{};
  Selection* selection = nullptr;  // null selects everything
  bool is_for_baseline = true;     // which needs the code of each faulty function hashed
  DebugSearch debug{};
};

// Checks a binary, names each finding and its author, and counts what is selected.
// There is one result, or one for each member of an archive.
std::vector<CheckedFile> examine(const Binary& binary, const ExamineOptions& options = {});

}  // namespace unspool
