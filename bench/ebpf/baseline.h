// The maps of the baseline walker.
#pragma once

#include <stdint.h>

// NOLINTBEGIN(modernize-*,performance-enum-size): this is C.

enum { BASELINE_PAGE_BITS = 16, BASELINE_MAX_FRAMES = 256 };

struct baseline_config {
  uint16_t pc_offset, sp_offset, fp_offset;  // in struct pt_regs
};

// A key of a longest-prefix map. Both numbers are big-endian.
struct baseline_address {
  uint32_t prefix_bits;
  uint32_t pid;
  uint64_t address;
};

struct baseline_mapping {
  uint64_t module;
  uint64_t bias;
};

struct baseline_page {
  uint64_t module;
  uint64_t number;
};

// A page starts with a row of its own.
struct baseline_rows {
  uint32_t first;
  uint32_t end;
};

enum baseline_base { BASELINE_STOP, BASELINE_SP, BASELINE_FP };

struct baseline_row {
  uint16_t offset_in_page;
  uint8_t base;
  uint8_t ra_slot;  // below the CFA
  uint16_t cfa_offset;
  uint16_t fp_slot;  // below the CFA, or zero
};

struct baseline_stack {
  uint64_t depth;
  uint64_t pcs[BASELINE_MAX_FRAMES];
};
// NOLINTEND(modernize-*,performance-enum-size)
