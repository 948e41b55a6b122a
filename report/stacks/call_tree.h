// Stacks merged by the names of their functions.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include "walker/stack.h"

namespace unspool {

class CallTree {
 public:
  struct Node {
    std::string_view label;
    FrameKind kind = FrameKind::native;
    uint32_t parent = 0;
    uint64_t own = 0;  // the periods of the samples that end here
    uint64_t total = 0;
  };

  void add(const Stack& stack);

  uint64_t samples() const { return samples_; }
  uint64_t total() const { return nodes_[0].total; }

  // Where all periods are equal, people count in samples, and otherwise in events.
  bool counts_samples() const { return periods_are_equal_; }
  uint64_t count_of(uint64_t periods) const { return counts_samples() ? periods / period_ : periods; }

  // Each node comes before its callees, and those go by name. The outermost have depth 0.
  void for_each(FunctionRef<void(const Node&, size_t depth)> visit) const;

  // Lines of "outer;inner COUNT".
  void write_folded(FunctionRef<void(std::string_view)> write) const;

 private:
  const char* label(const Frame& frame);
  void descend(size_t depth, const char* name, FrameKind kind);

  uint64_t samples_ = 0;
  uint64_t period_ = 1;  // of the latest sample
  bool periods_are_equal_ = true;
  std::vector<Node> nodes_{1};
  std::vector<uint32_t> path_;  // of the latest sample, outermost first
  llvm::DenseMap<std::pair<uint32_t, const char*>, uint32_t> children_;
  llvm::StringMap<char> labels_;
  llvm::DenseMap<const Place*, const char*> place_labels_;
};

// One self-contained SVG file, with zoom and search.
std::string as_flame_graph(const CallTree& tree, std::string_view title);

}  // namespace unspool
