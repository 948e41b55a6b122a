// Each stack in full, as it comes: as text, as JSON, or as `perf script` prints it.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "walker/stack.h"

namespace unspool {

// A large recording has millions of frames, and few places. So what is said of each place is worked
// out once, and an object serves only one format.
class StackListing {
 public:
  // Each appends to `out`.
  void add_text(const Stack& stack, std::string& out);
  void add_json(const Stack& stack, std::string& out);
  void add_perf_script(const Stack& stack, std::string& out);

  void forget_places() { described_.clear(); }

 private:
  using Lines = std::vector<std::string>;

  // Valid until the next call.
  const Lines& described(const Frame& frame, Lines (*describe)(const Frame&));
  void add_text_frame(const Frame& frame, std::string_view number, std::string& out);

  llvm::DenseMap<const Place*, Lines> described_;
  Lines latest_;
};

}  // namespace unspool
