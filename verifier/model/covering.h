// Whether one state stands for another: if all is well after `old`, then it is after `now` too.
#pragma once

#include "verifier/model/path.h"

namespace unspool::model {

enum class Match : uint8_t {
  marked,     // only what was read, and of numbers only the precise; needs a finished checkpoint
  within,     // every value lies within the old one
  identical,  // every value is the old one
};

bool same_calls(const Path& a, const Path& b);
bool covers(const Kernel& kernel, const Path& old, const Path& now, Match match);

}  // namespace unspool::model
