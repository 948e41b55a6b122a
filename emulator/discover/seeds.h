#pragma once

#include "emulator/domain/image.h"

namespace unspool {

// What a program's symbols and headers say about its code. Each list is by address.
struct Seeds {
  std::vector<CodeAddress> global_functions;
  std::vector<CodeAddress> all_functions;  // a local symbol may also name a cold part
  std::vector<CodeAddress> loader_calls;   // the entry point, and the initialisers; not sorted
  std::vector<CodeAddress> modes;  // where the instruction set changes, if there are several
  std::vector<Range> data;         // in executable sections; not sorted
};

Seeds read_seeds(const Image& image);

}  // namespace unspool
