// What a frame costs the eBPF unwinder, for each row of a table.
#pragma once

#include "compiler/sidecar.h"

namespace unspool {

constexpr size_t kSyntheticDepth = 100;

struct RowCost {
  Address address;
  uint32_t instructions;
};

struct Cost {
  double mean = 0;  // whole walks, set-up included, divided by their frames
  uint32_t p99 = 0;
  uint32_t max = 0;
  double helper_calls = 0;
};

struct FrameCosts {
  Cost cold;                  // nothing in the rule cache
  Cost warm;                  // the same walk again
  std::vector<RowCost> rows;  // cold, by address
};

// Runs the real bytecode over every row, and throws if it ever differs from the host runtime.
FrameCosts measure_frame_costs(const Sidecar& sidecar);

}  // namespace unspool
