// Decides which functions the emulator has to check, and checks them in parallel.
//
// Examining every function that stacks pass through would take several times as long as walking
// them, and a stack is itself evidence: a row that leads to a call of its own function has found
// the return address, unless the stack nearby has another such call. A wrong row can find one that
// recursion or an earlier visit left there. Every other row is doubted, and so is each row of a
// stack that ends badly.
#pragma once

#include "walker/walk/one_stack.h"
#include "walker/walk/task_queue.h"

namespace unspool {

class CheckQueue {
 public:
  void add(const Arch& arch, const Trail& trail, uwt_status end);

  // Has other threads start to examine what no stack has vouched for. Returns the round's number.
  size_t start_round();

  // Waits for the rounds up to that one. Their sites are then doubted.
  void finish_round(size_t round);

  // Both at once. Returns false, and waits for nothing, if there was nothing to doubt.
  bool settle();

 private:
  struct Doubt {
    Site* site;
    LazyTable* table;
    bool may_be_lifted;  // by another stack
  };

  struct Examination {
    Range function;
    Verdict verdict{};
    std::shared_future<void> done{};
  };
  using Key = std::pair<LazyTable*, Address>;
  struct Round {
    std::vector<Site*> sites;
    std::vector<Key> functions;
  };

  void doubt(const Arch& arch, const Trail::Step& step, bool may_be_lifted);
  void drop_lifted_doubts();

  std::vector<Doubt> doubts_;
  std::deque<Round> rounds_;  // those under way
  size_t finished_rounds_ = 0;
  std::map<Key, Examination> examinations_;
  TaskQueue tasks_;
};

// Whether any of its rules is no longer believed.
bool is_outdated(const Trail& trail);

}  // namespace unspool
