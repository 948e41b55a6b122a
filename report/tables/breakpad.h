// Breakpad's text symbol format, which many crash reporters and lldb read.
#pragma once

#include "compiler/sidecar.h"
#include "formats/elf/binary.h"

namespace unspool {

struct BreakpadExport {
  std::string text;
  uint64_t rows = 0;
  uint64_t omitted_rows = 0;  // that the table or the format cannot hold
  uint64_t partial_rows = 0;  // with a register that is gone, which the format cannot say
};

// `binary` supplies the names and bounds of functions, and may be null.
BreakpadExport export_breakpad(const Sidecar& sidecar, const Binary* binary,
                               std::string_view module_name);

// What `export` says of it.
std::string as_json(const std::string& input, const std::string& output,
                    const BreakpadExport& result);
std::string as_text(const std::string& output, const BreakpadExport& result);

}  // namespace unspool
