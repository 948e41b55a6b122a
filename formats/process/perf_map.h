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

  // Skips lines that it cannot read, such as the last one of a process that was killed.
  explicit PerfMap(File file);

  // Where addresses were reused, the last line wins: the file has no times.
  const Function* find(Address address) const;

 private:
  File file_;
  std::map<Address, Function> functions_;  // disjoint
};

}  // namespace unspool
