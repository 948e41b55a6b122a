#pragma once

#include "emulator/discover/function.h"

namespace unspool {

// How often a costly attempt has failed, for each small cell of the code that it reached.
using Failures = llvm::DenseMap<Address, unsigned>;

// What the rest of the program says about a gap. Each list is sorted.
struct Surroundings {
  std::span<const Range> known;           // code and data
  const llvm::DenseSet<Address>& starts;  // of the functions in `known`
  std::span<const CodeAddress> hints;     // addresses that symbols or code refer to
  std::span<const CodeAddress> modes;     // where the instruction set changes, if the file says
  uint64_t spare_work;
  const Failures& failures;  // in earlier searches
};

// The same gaps, with the long ones cut where a function most likely starts.
std::vector<Range> cut_for_threads(const Image& image, std::span<const Range> gaps);

// How many instructions the search of one gap among so many may follow beyond the gap itself.
uint64_t spare_work_for(const Image& image, size_t gaps);

constexpr size_t kLargestSpeculation = 100'000;  // in instructions

// The functions in a stretch that nothing has reached, and the failed attempts at
// code that something points to. `failures` gets those of this search.
std::vector<Function> search_gap(const Image& image, FunctionAnalyser& analyser, Range gap,
                                 Mode likeliest, const Surroundings& around, Failures& failures);

}  // namespace unspool
