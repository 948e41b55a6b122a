#pragma once

#include "base/error.h"

namespace unspool {

// The emulator holds all the rows of an entry, and one byte of a table can state a row.
class RowLimit {
 public:
  void count_row() {
    if (++rows_ > kMaxRows) fail("its rows pass the limit of {}", kMaxRows);
  }

 private:
  static constexpr unsigned kMaxRows = 1 << 18;
  unsigned rows_ = 0;
};

}  // namespace unspool
