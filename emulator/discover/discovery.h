// Finds all the code of a program, and has each function analysed.
#pragma once

#include "emulator/discover/function.h"

namespace unspool {

struct Discovery {
  Functions functions;
  std::vector<Range> code;      // reached by some function, with the padding that follows
  std::vector<Range> data;      // in executable sections
  std::vector<Address> starts;  // of the functions that have no FDE
  std::vector<Address> ends;    // of their stretches of code
  std::vector<Finding> findings;

  std::vector<Range> disputed;   // reached by what is pointed to, but was not followed to a return
  std::vector<Range> outermost;  // the code of the program's entry point

  void free_functions();
};

// Starts from the entries and symbols within `scope`, and from whatever they lead to there.
Discovery discover(Image& image, const MakeAnalyser& make_analyser, Range scope = kEveryAddress);

// The same for the code that no entry describes, without following any that one does. Its `data`
// includes the entries.
Discovery discover_in_gaps(Image& image, const MakeAnalyser& make_analyser);

}  // namespace unspool
