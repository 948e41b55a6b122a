// Small x86-64 libraries with known faults, for tests of the gate and its reports.
#pragma once

#include "tests/support/tools.h"

namespace unspool::test {

// Its row for the push is missing. `after` goes between the push and the pop.
inline std::string faulty(const std::string& name, const std::string& after = "") {
  return fmt::format(R"(.globl {0}; .type {0},@function
{0}: .cfi_startproc
  push %rbx
  {1}
  pop %rbx
  ret
  .cfi_endproc; .size {0},.-{0}
)",
                     name, after);
}

inline std::string sound(const std::string& name) {
  return fmt::format(
      ".globl {0}; .type {0},@function\n{0}: .cfi_startproc; ret; .cfi_endproc; .size {0},.-{0}\n",
      name);
}

inline std::string without_rows(const std::string& name, const std::string& body = "") {
  return fmt::format(
      ".globl {0}; .type {0},@function\n{0}: push %rbx; {1}; pop %rbx; ret\n.size {0},.-{0}\n",
      name, body);
}

// Writes a.s, and links a.so.
inline void link_library(const std::string& source, const std::string& flags = "") {
  write_file("a.s", source);
  must_run("gcc -shared -nostdlib a.s -o a.so " + flags);
}

}  // namespace unspool::test
