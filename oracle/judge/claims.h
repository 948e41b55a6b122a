// What the unspool program under test says of one file: its findings, and its repaired table.
#pragma once

#include <map>

#include "compiler/sidecar.h"

namespace unspool::oracle {

struct Finding {
  struct Stretch {
    Range range;
    Register reg;  // kNoRegister if it names none
  };

  std::string verdict;
  std::string cause;
  std::string source;  // empty if it names none
  std::string actual;
  std::vector<Stretch> stretches;  // the first is the one that `actual` is about
};

struct Claims {
  std::multimap<Address, Finding> findings;  // by the start of the function
  Sidecar table;
};

// Runs the program, unless a directory has its answers from an earlier time.
class ProgramUnderTest {
 public:
  ProgramUnderTest(std::string path, std::string cache);

  Claims claims_about(const File& file, const Arch& arch) const;

 private:
  void run(const std::vector<std::string>& arguments, const std::string& output) const;

  std::string path_;
  std::string cache_;
  uint64_t hash_;
};

}  // namespace unspool::oracle
