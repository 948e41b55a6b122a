// Sampling that begins at once. The kernel takes a tenth of a second to verify the unwinder, so a
// small program copies every stack until then.
#pragma once

#include <future>

#include "loader/kernel_unwinder.h"

namespace unspool {

class StagedUnwinder {
 public:
  explicit StagedUnwinder(uint64_t arena_limit);

  // These two serve both stages.
  int program_descriptor() const { return gate_.get(); }
  KernelSampler& samples() { return starter_; }

  // Begins to load the unwinder, in the background, at the first call. Returns null until that has
  // taken over. Throws, once, if it cannot.
  KernelUnwinder* advance();

 private:
  void switch_to(const KernelSampler& stage);

  uint64_t arena_limit_;
  KernelSampler starter_;
  Descriptor stage_;  // a map that holds the program of the moment
  Descriptor gate_;
  std::optional<std::future<KernelUnwinder>> loading_;
  std::optional<KernelUnwinder> unwinder_;
};

}  // namespace unspool
