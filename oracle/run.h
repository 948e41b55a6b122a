#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace unspool::oracle {

struct Run {
  std::vector<std::string> command;
  std::string trace;
  std::string sysroot;                   // holds the dynamic linker and the libraries
  std::string cpu;                       // in place of the architecture's usual one
  std::vector<std::string> environment;  // NAME=VALUE, for the program and not for qemu
  uint64_t limit = 0;                    // of instructions; zero for none
};

// Becomes qemu, which runs the command with the recorder and exits as the command does.
[[noreturn]] void record(const Run& run);

}  // namespace unspool::oracle
