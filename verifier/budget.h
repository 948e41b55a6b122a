// What one table costs in eBPF.
#pragma once

#include "formats/elf/binary.h"
#include "verifier/frame_cost.h"
#include "verifier/model/load.h"

namespace unspool {

struct CostlyFunction {
  Address address;   // of its costliest row
  std::string name;  // empty without a symbol
  uint32_t instructions;
};

struct Budget {
  uint64_t map_bytes;        // for the table and its mappings, in whole pages
  uint64_t workspace_bytes;  // for each CPU, whatever is mapped
  uint32_t unsupported_rows;
  bool lacks_rows;  // then every other figure is as good as can be, and means nothing
  uint32_t max_frames;
  uint32_t program_insns;
  LoadEstimate load;
  Cost cold;
  Cost warm;
  std::vector<CostlyFunction> costliest;
};

// Whether the program has code, and no rows for it but those that a linker makes for its stubs.
bool lacks_rows(const Program& program);

// `binary` only supplies names, and may be null.
Budget budget_for(const Sidecar& sidecar, const Binary* binary, const Kernel& kernel);

}  // namespace unspool
