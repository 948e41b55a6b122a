// Decides which functions the emulator has to check, and checks them in parallel.
//
// Examining every function that stacks pass through would take several times as long as walking
// them, and a stack is itself evidence: a row that leads to a call of its own function has found
// the return address, unless the stack nearby has another such call. A wrong row can find one that
// recursion or an earlier visit left there. Every other row is doubted, and so is each row of a
// stack that ends badly.
#pragma once

#include "walker/walk/one_stack.h"

namespace unspool {

class CheckQueue {
 public:
  void add(const Arch& arch, const Trail& trail, uwt_status end);

  // Examines, in parallel, what no stack has vouched for. Returns false if there was nothing.
  bool settle();

 private:
  struct Doubt {
    Site* site;
    LazyTable* table;
    bool may_be_lifted;  // by another stack
  };

  void doubt(const Arch& arch, const Trail::Step& step, bool may_be_lifted);

  std::vector<Doubt> doubts_;
};

// Whether any of its rules is no longer believed.
bool is_outdated(const Trail& trail);

}  // namespace unspool
