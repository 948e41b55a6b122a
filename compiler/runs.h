// The first half of compiling: rows become runs, in parallel.
//
// A run is a few rows that start close together, such as a prologue. It is a sequence of words: a
// mask of the positions at which its rows start, then each row's opcode id. Most functions are made
// of runs that other functions have too.
#pragma once

#include "arch/arch.h"
#include "base/interner.h"
#include "formats/entry_map.h"
#include "formats/program.h"

namespace unspool {

struct [[gnu::packed, gnu::aligned(4)]] PlacedRun {
  Address address;
  uint32_t run;
};

struct Runs {
  unsigned code_shift = 0;     // a position is 1 << code_shift bytes
  Interner<uint32_t> opcodes;  // as Lowered::words(); id 0 is UWT_NONE
  Interner<uint32_t> runs;
  std::vector<uint32_t> uses;                  // of each run
  std::vector<std::vector<PlacedRun>> chunks;  // by address; the last run ends with UWT_NONE
  std::vector<Damage> damage;                  // corrupt entries, whose rows are unsupported
};

// Ids are given in order of address, so the result does not depend on the number of threads.
Runs collect_runs(const Program& program, const EntryMap& extents, RegisterSet tracked,
                  Range scope);

}  // namespace unspool
