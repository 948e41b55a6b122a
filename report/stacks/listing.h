// Stacks as text and as JSON.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "walker/stack.h"

namespace unspool {

// Both append to `out`. What they say of a place is worked out once.
class StackFormatter {
 public:
  void add_text(const Stack& stack, std::string& out);
  void add_json(const Stack& stack, std::string& out);

 private:
  llvm::DenseMap<const Place*, std::string> described_;
};

// The function's name, or else its module and where it starts there.
std::string label_of(const Frame& frame);

}  // namespace unspool
