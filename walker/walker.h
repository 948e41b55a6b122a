// Walks one thread's stack, over whatever registers and memory there are.
#pragma once

#include "walker/managed/runtime.h"

namespace unspool {

// A stack of 8 MiB has room for half as many of the smallest frames.
constexpr size_t kMaxDepth = 1 << 20;

struct Snapshot {
  ThreadState thread;
  const AddressSpace* space;
  Memory memory;
};

class Walker {
 public:
  // With no layout, a process gets the shipped one that it is found to suit, if any.
  explicit Walker(const Layout* layout) : layout_(layout) {}

  // Gives the stacks in order. The more at once, the more functions are examined in parallel.
  void walk(std::span<const Snapshot> snapshots, StackSink sink);

 private:
  struct Unexamined {
    LazyTable* table;
    Range function;
    auto operator<=>(const Unexamined&) const = default;
  };
  class Walk;

  Runtime* runtime_for(const Snapshot& snapshot);
  void walk_one(const Snapshot& snapshot, Stack& stack, std::vector<Unexamined>* unexamined);
  void examine(std::vector<Unexamined> functions);

  const Layout* layout_;
  std::unordered_map<uint32_t, std::pair<uint64_t, std::optional<Runtime>>> runtimes_;
  std::vector<Stack> stacks_;
};

// Whether the code at a return address ends its thread.
bool ends_thread(const Arch& arch, const Site& site);

}  // namespace unspool
