#pragma once

#include "tests/support/tools.h"

namespace unspool::test {

// Compiles crossing.o and hops.o from corpus/patch, in the test's directory.
inline void compile_crossing(const Target& target, const std::string& flags = "") {
  must_run(fmt::format("{0}g++ -O2 -fPIC {2} -c {1}/crossing.cpp {1}/hops.S", target.gnu,
                       source_path("corpus/patch"), flags));
}

// What to put before a program's name to run it.
inline std::string launcher(const Target& target) {
  if (target.name == "x86_64") return "LD_LIBRARY_PATH=. ";
  return fmt::format("{} -E LD_LIBRARY_PATH=.:{} -L {}.. ", target.qemu, target.libraries,
                     target.libraries);
}

// Whether crossing.cpp can see past the functions of hops.S, in this way.
inline bool crosses(const Target& target, const std::string& program, const std::string& way) {
  return run(fmt::format("ulimit -c 0; {}./{} {}", launcher(target), program, way)).exit == 0;
}

// What gdb prints for the stack of crossing.cpp, after it has run the options `first`.
inline std::string gdb_backtrace(const Target& target, const std::string& program,
                                 const std::string& first = "") {
  if (target.name == "x86_64") {
    return run(fmt::format("LD_LIBRARY_PATH=. gdb -nx -batch {} -ex 'run trap' -ex 'bt 8' ./{}",
                           first, program))
        .out;
  }
  return run(fmt::format(R"(ulimit -c 0; rm -f socket; timeout 100 {0} -g socket ./{1} trap &
    for _ in $(seq 500); do test -S socket || sleep 0.1; done
    gdb-multiarch -nx -batch {3} -ex 'set sysroot {2}..' -ex 'set solib-search-path .' \
      -ex 'target remote socket' -ex continue -ex 'bt 8' -ex kill ./{1}; wait)",
                         launcher(target), program, target.libraries, first))
      .out;
}

// A debugger's stack that has each frame of crossing.cpp, and nothing between them.
inline auto is_whole_stack() {
  return testing::ContainsRegex(
      "miscounted[^\n]*\n[^\n]*between[^\n]*\n[^\n]*bare[^\n]*\n[^\n]*outer[^\n]*\n[^\n]*main");
}

inline llvm::json::Object patch_in_place(const std::string& arguments) {
  return unspool_json("patch --in-place " + arguments).at(0);
}

// The verdicts on a file, for one that has only one.
inline llvm::json::Object summary_of(const std::string& file) {
  return object_at(unspool_json("check " + file).at(0), "summary");
}

}  // namespace unspool::test
