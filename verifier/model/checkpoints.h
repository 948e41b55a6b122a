// Where the verifier remembers states, when it forgets them, and which paths they cut short.
#pragma once

#include <deque>
#include <unordered_map>

#include "verifier/model/control_flow.h"
#include "verifier/model/path.h"

namespace unspool::model {

struct Effort {
  uint32_t instructions = 0;
  uint32_t jumps = 0;
};

class Checkpoints {
 public:
  enum class Arrival : uint8_t { go_on, covered, infinite_loop };

  explicit Checkpoints(const Kernel& kernel) : kernel_(kernel) {}

  // For a path at an instruction where states are compared. It may leave a checkpoint there.
  Arrival arrive(Path& path, Effort effort, Head head);

  // Another path now leads on from the same checkpoint as this one, or this one has ended.
  static void fork(const Path& path);
  static void finish(const Path& path);

  // For a path that starts another turn of the loop at `head`: forgets the numbers that changed and
  // do not matter, so that a counter does not make every turn new. It compares with the last
  // checkpoint there that has fewer than `older_than` behind it.
  void widen(Path& path, uint32_t head, uint32_t older_than);

 private:
  std::vector<Checkpoint*>& list_for(const Path& path, uint32_t pc);
  bool is_covered_by(Checkpoint& old, Path& path, Head head) const;
  bool is_repeat(const Path& old, const Path& now) const;
  Checkpoint* record(Path& path);

  const Kernel& kernel_;
  std::deque<Checkpoint> all_;
  std::unordered_map<uint64_t, std::vector<Checkpoint*>> lists_;  // each oldest first
  Effort at_last_checkpoint_;
};

}  // namespace unspool::model
