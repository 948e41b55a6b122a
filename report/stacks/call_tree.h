// Stacks merged by the names of their functions, with inlined calls and the kernel's frames.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>

#include <map>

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
    const Function& function;
    uint64_t own = 0;  // the periods of the samples that end here
    uint64_t total = 0;
  };

  explicit CallTree(Grouping grouping = Grouping::none) : grouping_(grouping) {}

  void add(const Stack& stack);
  void forget_places() { by_place_.clear(); }

  uint64_t samples() const { return samples_; }
  uint64_t total() const { return total_; }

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
  using Functions = llvm::SmallVector<const Function*, 2>;  // outermost first

  // Most nodes have one callee at most, so only the later ones are in `later_callees_`.
  struct Links {
    const Function* function = nullptr;
    uint32_t first_callee = 0;  // zero for none, as the root is no callee
    uint32_t next_sibling = 0;
    uint64_t own = 0;
  };

  const Function* intern(std::string label, std::string_view module = {}, Kind kind = Kind::other);
  Functions functions_of(const Frame& frame, bool is_kernel);
  void descend(const Frame& frame, bool is_kernel);
  void descend(const Function* function);
  uint32_t callee_of(uint32_t caller, const Function* function);

  Grouping grouping_;
  uint64_t samples_ = 0;
  uint64_t period_ = 1;  // of the latest sample
  bool periods_are_equal_ = true;
  std::string_view period_unit_ = "events";
  uint64_t total_ = 0;
  std::vector<Links> nodes_{1};                         // each after its caller
  std::vector<std::pair<uint32_t, const char*>> path_;  // the latest sample's nodes and labels
  size_t depth_ = 0;  // how much of it the current sample has followed or made
  llvm::DenseMap<std::pair<uint32_t, const char*>, uint32_t> later_callees_;
  std::map<std::tuple<const char*, const char*, Kind>, Function> functions_;
  llvm::StringMap<char> labels_;
  llvm::StringMap<char> modules_;
  llvm::DenseMap<const Place*, Functions> by_place_;
};

// A table of the functions that the most samples end in.
std::string as_top(const CallTree& tree, size_t most_rows);

// One self-contained SVG file, with zoom and search.
std::string as_flame_graph(const CallTree& tree, std::string_view title);

}  // namespace unspool
