// What `unwind` is given: a recording or a core, in a file or a pipe, and perhaps compressed.
#pragma once

#include "base/system.h"

namespace unspool {

struct ProcessInput {
  // Everything but the output of `perf record -o -`, which is read as it comes. What cannot be
  // mapped as it is goes through a temporary file that has no name.
  File file;
  Descriptor pipe{};  // if it is that output, with its header already read

  bool is_pipe() const { return pipe.get() >= 0; }
};

// `path` may be "-", or the directory that `perf record --kcore` writes.
ProcessInput open_process_input(const std::string& path);

}  // namespace unspool
