// jit-PID.dump, in which a JIT compiler logs each function as it places it. The compiler maps the
// file as code, so that a recording has its path.
#pragma once

#include <llvm/ADT/IntervalTree.h>

#include "base/address.h"
#include "base/file.h"

namespace unspool {

class JitDump {
 public:
  struct Function {
    Range range;
    uint64_t since;  // by CLOCK_MONOTONIC
    std::string_view name;
  };

  struct Found {
    const Function* function;  // may be null
    Range lifetime;            // the times at which the answer is the same
  };

  // Throws if it is no such file. Stops at a record that is cut short, as the last may be.
  explicit JitDump(File file);
  JitDump(const JitDump&) = delete;

  // What was at `address` at `time`. Without a time, what was there last.
  Found find(Address address, std::optional<uint64_t> time) const;

 private:
  using Index = llvm::IntervalTree<Address, size_t>;

  File file_;
  bool has_monotonic_times_ = true;
  std::vector<Function> functions_;  // in the order of the file
  Index::Allocator allocator_;
  Index index_{allocator_};
};

// Whether a mapped file has the name of one.
bool is_jit_dump(std::string_view path);

}  // namespace unspool
