// Keeps only a few megabytes of a large file mapped, around where its reader is.
//
// Mapping and unmapping the pages takes as long as decoding them, so another thread does it.
#pragma once

#include <future>

#include "base/file.h"

namespace unspool {

class PageWindow {
 public:
  enum class Ahead : uint8_t { left_alone, mapped };
  PageWindow(const File& file, Ahead ahead);

  // `position` need not be in the file.
  void move_to(const uint8_t* position);

 private:
  Bytes bytes_;
  Ahead ahead_;
  uint64_t start_ = 0;  // of the step that the reader was last seen in
  std::future<void> moving_;
};

}  // namespace unspool
