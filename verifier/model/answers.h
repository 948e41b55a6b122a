// What a program learns of the kernel that loads it. A question of yes or no that nothing answers
// is tried both ways, in one pass over the program for each combination that its paths come to.
#pragma once

#include "formats/bpf/bpf_object.h"
#include "verifier/model/kernel.h"

namespace unspool::model {

class Answers {
 public:
  explicit Answers(const Kernel& kernel) : kernel_(kernel) {}

  // Nothing for a number that is unknown.
  std::optional<uint64_t> to(const BpfImport& question);

  // Moves on to another combination, if one is left. Throws if there are too many.
  bool try_others();

  // Such as "with task_struct.state and without CONFIG_X", or empty if nothing was supposed.
  std::string suppositions() const;

 private:
  bool suppose(const std::string& name);

  const Kernel& kernel_;
  std::vector<std::pair<std::string, bool>> supposed_;  // in the order of asking
  uint32_t combinations_ = 1;
};

}  // namespace unspool::model
