// Gives stacks to the sink in order, and holds back those whose generated code may yet get names.
#pragma once

#include <deque>
#include <set>

#include "walker/live/places.h"
#include "walker/modules/jit_names.h"

namespace unspool {

// Java writes its perf map only as it exits.
class Outbox {
 public:
  Outbox(LastingPlaces& places, StackSink sink) : places_(places), sink_(sink) {}

  // Its places have to be lasting ones. With `may_wait`, it waits for end_program() if it has
  // generated code without a name, unless too many are waiting.
  void add(Stack stack, bool may_wait);

  bool empty() const { return held_.empty(); }

  void end_program(uint32_t pid, JitNames* names);  // null if it generated no code

 private:
  struct Held {
    Stack stack;
    bool waits;
    std::vector<Frame> kernel_frames{};
    std::string process_name{};
    std::string thread_name{};
  };

  void send();

  LastingPlaces& places_;
  StackSink sink_;
  std::deque<Held> held_;
  std::set<uint32_t> awaited_;  // processes
  size_t bytes_ = 0;
};

}  // namespace unspool
