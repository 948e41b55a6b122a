// perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE name", in hexadecimal.
#pragma once

#include <map>

#include "base/address.h"
#include "base/file.h"

namespace unspool {

class PerfMap {
 public:
  struct Function {
    Range range;
    std::string_view name;
  };

  // The file has no times, but whoever watches it grow can supply them.
  struct Growth {
    uint64_t size;
    uint64_t time;  // at which it came to have that size
  };

  // Skips lines that it cannot read, such as the last one of a process that was killed.
  explicit PerfMap(File file, std::span<const Growth> history = {});

  struct Found {
    const Function* function;  // may be null
    Range lifetime;            // the times at which the answer is the same
  };

  // A function lasts until a line is written that overlaps it. Without a history, the last wins.
  Found find(Address address, uint64_t time) const;

 private:
  struct Replaced {
    Function function;
    uint64_t until;
  };

  File file_;
  std::map<Address, Function> functions_;  // disjoint
  std::multimap<Address, Replaced> replaced_;
  uint64_t longest_replaced_ = 0;
};

}  // namespace unspool
