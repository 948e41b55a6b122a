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

  struct Result {
    Stack stack;
    Trail trail;
  };
  struct Batch {
    std::span<const Snapshot> snapshots;
    std::vector<Result> results;  // perhaps more, whose room is kept
    size_t round = 0;
  };

  // Gives the stacks in order. The more at once, the more functions are examined in parallel.
  // `before_checks` is called once each has a trail, and before the slow part.
  void walk(std::span<const Snapshot> snapshots, Sink sink, FunctionRef<void()> before_checks = {});

  // The same in two halves. Functions are examined between them, while other batches are begun.
  // Batches are finished in the order in which they were begun, and their snapshots last till then.
  void begin(std::span<const Snapshot> snapshots, Batch& batch,
             FunctionRef<void()> before_checks = {});
  void finish(Batch& batch, Sink sink);

  // Of the last batch that walk() was given.
  const Trail& trail_of(size_t index) const { return batch_.results[index].trail; }

  // Of a process that has been walked.
  bool has_layout(uint32_t pid) const {
    const auto found = steppers_.find(pid);
    return found != steppers_.end() && found->second.second;
  }
  void forget(uint32_t pid) { steppers_.erase(pid); }

 private:
  LayoutStepper* stepper_for(const Snapshot& snapshot);
  void walk_one(const Snapshot& snapshot, Result& result);

  const Layout* layout_;
  std::unordered_map<uint32_t, std::pair<uint64_t, std::optional<LayoutStepper>>> steppers_;
  Batch batch_;
  CheckQueue checks_;
};

}  // namespace unspool
