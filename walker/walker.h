// Walks stacks, and walks them again where a rule turns out to need repair.
#pragma once

#include "walker/audit.h"
#include "walker/managed/runtime.h"

namespace unspool {

class Walker {
 public:
  // With no layout, a process gets the shipped one that it is found to suit, if any.
  explicit Walker(const Layout* layout) : layout_(layout) {}

  // Gives the stacks in order. The more at once, the more functions are examined in parallel.
  void walk(std::span<const Snapshot> snapshots, StackSink sink);

 private:
  struct Result {
    Stack stack;
    Trail trail;
  };

  Runtime* runtime_for(const Snapshot& snapshot);
  void walk_one(const Snapshot& snapshot, Result& result);

  const Layout* layout_;
  std::unordered_map<uint32_t, std::pair<uint64_t, std::optional<Runtime>>> runtimes_;
  std::vector<Result> results_;
  Audit audit_;
};

}  // namespace unspool
