// Stacks merged by the names of their functions, with inlined calls and the kernel's frames.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>

#include "walker/stack.h"

namespace unspool {

// What stands above the outermost function of each stack.
enum class Grouping : uint8_t { none, process, thread };

class CallTree {
 public:
  enum class Kind : uint8_t { native, inlined, kernel, managed, other };

  struct Function {
    std::string_view label;
    std::string_view module{};
    Kind kind = Kind::other;
  };

  struct Node {
    Function function;
    uint32_t parent = 0;
    uint64_t own = 0;  // the periods of the samples that end here
    uint64_t total = 0;
  };

  explicit CallTree(Grouping grouping = Grouping::none) : grouping_(grouping) {}

  void add(const Stack& stack);
  void forget_places() { by_place_.clear(); }

  uint64_t samples() const { return samples_; }
  uint64_t total() const { return nodes_[0].total; }

  // Where all periods are equal, people count in samples, and otherwise in events.
  uint64_t count_of(uint64_t periods) const {
    return periods_are_equal_ ? periods / period_ : periods;
  }
  std::string_view unit() const { return periods_are_equal_ ? "samples" : period_unit_; }

  // Each node comes before its callees, and those go by name. The outermost have depth 0.
  void for_each(FunctionRef<void(const Node&, size_t depth)> visit) const;

  // Lines of "outer;inner COUNT".
  void write_folded(FunctionRef<void(std::string_view)> write) const;

 private:
  using Functions = llvm::SmallVector<Function, 1>;  // outermost first

  std::string_view intern(std::string label);
  Functions functions_of(const Frame& frame, bool is_kernel);
  void descend(const Frame& frame, bool is_kernel);
  void descend(const Function& function);

  Grouping grouping_;
  uint64_t samples_ = 0;
  uint64_t period_ = 1;  // of the latest sample
  bool periods_are_equal_ = true;
  std::string_view period_unit_ = "events";
  std::vector<Node> nodes_{1};
  std::vector<uint32_t> path_;  // of the latest sample, outermost first
  size_t depth_ = 0;            // how much of it the current sample has followed or made
  llvm::DenseMap<std::pair<uint32_t, const char*>, uint32_t> children_;
  llvm::StringMap<char> labels_;
  llvm::StringMap<char> modules_;
  llvm::DenseMap<const Place*, Functions> by_place_;
};

// A table of the functions that the most samples end in.
std::string as_top(const CallTree& tree, size_t most_rows);

// One self-contained SVG file, with zoom and search.
std::string as_flame_graph(const CallTree& tree, std::string_view title);

}  // namespace unspool
