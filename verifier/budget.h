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
  uint32_t max_frames;
  uint32_t program_insns;
  LoadEstimate load;
  Cost cold;
  Cost warm;
  std::vector<CostlyFunction> costliest;
};

// `binary` only supplies names, and may be null.
Budget budget_for(const Sidecar& sidecar, const Binary* binary, const Kernel& kernel);

}  // namespace unspool
