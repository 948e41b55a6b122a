#include "tests/patcher/patching.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class DebugFile : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, DebugFile, each_target(), target_name);

TEST_P(DebugFile, GdbFindsItByBuildId) {
  const Target& target = GetParam();
  compile_crossing(target);
  must_run(target.gnu + R"(g++ -Wl,--build-id=0xabcdef12 crossing.o hops.o -o program
    cp program before && mkdir -p debug/.build-id/ab
    unspool export program --to debug-file -o debug/.build-id/ab/cdef12.debug
    cmp program before)");
  EXPECT_THAT(gdb_backtrace(target, "program", "-iex \"set debug-file-directory $PWD/debug\""),
              is_whole_stack());
}

TEST(DebugFileOfAStrippedProgram, KeepsWhatTheRealOneHadAndMatchesTheDebugLink) {
  const Target& native = target("x86_64");
  compile_crossing(native, "-g");
  must_run(R"(g++ -Wl,--build-id=none crossing.o hops.o -o program
    objcopy --only-keep-debug --compress-debug-sections program program.debug
    strip program && objcopy --add-gnu-debuglink=program.debug program)");
  EXPECT_THAT(gdb_backtrace(native, "program"), Not(is_whole_stack()));
  const std::string contents = "nm program.debug; readelf -wN -wil program.debug 2>/dev/null";
  const std::string before = must_run(contents);

  must_run("unspool export program --to debug-file -o new && mv new program.debug");
  EXPECT_EQ(must_run(contents), before);
  EXPECT_THAT(gdb_backtrace(native, "program"),
              testing::AllOf(is_whole_stack(), HasSubstr("crossing.cpp:")));
}

}  // namespace
}  // namespace unspool::test
