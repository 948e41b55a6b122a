// Walks stacks, and walks them again where a rule turns out to need repair.
#pragma once

#include "walker/managed/layout_stepper.h"
#include "walker/walk/check_queue.h"

namespace unspool {

class BatchWalker {
 public:
  // With no layout, a process gets the shipped one that it is found to suit, if any.
  explicit BatchWalker(const Layout* layout) : layout_(layout) {}

  using Sink = FunctionRef<void(size_t index, Stack& stack)>;

  // Gives the stacks in order. The more at once, the more functions are examined in parallel.
  void walk(std::span<const Snapshot> snapshots, Sink sink);

 private:
  struct Result {
    Stack stack;
    Trail trail;
  };

  LayoutStepper* stepper_for(const Snapshot& snapshot);
  void walk_one(const Snapshot& snapshot, Result& result);

  const Layout* layout_;
  std::unordered_map<uint32_t, std::pair<uint64_t, std::optional<LayoutStepper>>> steppers_;
  std::vector<Result> results_;
  CheckQueue checks_;
};

}  // namespace unspool
