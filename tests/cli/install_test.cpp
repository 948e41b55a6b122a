#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// The prefix is moved after installing, so nothing may depend on where it was.
void install() {
  must_run("cmake --install " UNSPOOL_BUILD_DIR
           " --prefix $PWD/first && mv first prefix && cp -r prefix/share/doc/unspool/examples .");
}

class CmakeProject : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, CmakeProject, testing::Values(target("x86_64"), target("aarch64")),
                         target_name);

TEST_P(CmakeProject, GetsASidecarAndATestThatNamesTheLineAndTheFix) {
  install();
  must_run(fmt::format(
      R"(cmake -S examples/cmake -B build -DCMAKE_PREFIX_PATH=$PWD/prefix -DCMAKE_BUILD_TYPE=Debug \
      -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR={} -DCMAKE_C_COMPILER={}gcc &&
    cmake --build build && test -s build/libtwice.so.uwt && ctest --test-dir build --no-tests=error)",
      GetParam().name, GetParam().gnu));
  EXPECT_EQ(must_run("DESTDIR=staged cmake --install build --prefix /opt >&2 && ls staged/opt/lib"),
            "libtwice.so\nlibtwice.so.uwt\n");

  const Ran ran = run(R"(sed -i '/cfi_def_cfa_offset 16/d' examples/cmake/twice.S &&
    cmake --build build --clean-first && ctest --test-dir build --output-on-failure)");
  EXPECT_NE(ran.exit, 0);
  EXPECT_THAT(ran.out, testing::ContainsRegex("twice.S:(8|16)"));
  EXPECT_THAT(ran.out, testing::ContainsRegex("add `\\.cfi_adjust_cfa_offset (8|16)`"));
}

TEST(Install, TheCmakeGateFailsAStaticLibraryUntilItIsPatched) {
  install();
  write_file("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.20)
    project(hop C ASM)
    find_package(unspool REQUIRED)
    add_library(bare STATIC examples/patch/hop.S)
    add_library(patched STATIC examples/patch/hop.S)
    unspool_patch(patched)
    unspool_add_check(bare --fail-on no-cfi)
    unspool_add_check(patched --fail-on no-cfi))");
  must_run("cmake -B build -DCMAKE_PREFIX_PATH=$PWD/prefix && cmake --build build");
  must_run("ctest --test-dir build --no-tests=error -R patched");
  const Ran ran = run("ctest --test-dir build --output-on-failure -R bare");
  EXPECT_NE(ran.exit, 0);
  EXPECT_THAT(ran.out, HasSubstr("libbare.a(hop.S.o)"));
}

TEST(Install, PkgConfigGivesALibraryThatNeedsOnlyLibc) {
  install();
  must_run(R"(export PKG_CONFIG_PATH=$(dirname $(find $PWD/prefix -name unspool.pc))
    echo 'int main(void) { return unspool_open("", 0) != 0; }' |
      gcc -include unspool.h -xc - $(pkg-config --cflags --libs unspool))");
  EXPECT_EQ(must_run("objdump -p $(find prefix -name libunspool.so) | awk '/NEEDED/ {print $2}'"),
            "libc.so.6\n");
}

TEST(Install, TheCrashHandlerBuildsFromThePackageAndItsLogGetsNamesAndLines) {
  install();
  for (const char* linking : {"", "-static"}) {
    EXPECT_THAT(must_run(fmt::format(
                    R"(export PKG_CONFIG_PATH=$(dirname $(find $PWD/prefix -name unspool.pc))
    gcc -g {} examples/crash-handler/crash.c $(pkg-config --cflags --libs unspool-self) -o crash
    ./crash 2>log; prefix/bin/unspool symbolize log)",
                    linking)),
                testing::MatchesRegex(
                    "#0 [^\n]*/crash\\+0x[^\n]*\n    compare_badly at [^\n]*crash.c:[0-9]+\n"
                    ".*    main at [^\n]*crash.c:[0-9]+\n.*\nroot\n"));
  }
}

TEST(Install, TheDebianPackageNamesItsLibrariesAndPassesLintian) {
  must_run("cpack --config " UNSPOOL_BUILD_DIR "/CPackConfig.cmake -B $PWD");
  EXPECT_THAT(must_run("dpkg-deb -f unspool_*.deb Depends"), HasSubstr("libc6"));
  must_run("dpkg-deb -x unspool_*.deb root && root/usr/bin/unspool budget /bin/ls");
  must_run("lintian --fail-on error unspool_*.deb");
}

TEST(Install, TheManPageAndCompletionKnowEachOption) {
  EXPECT_THAT(must_run("unspool manual man | tr -d '\\\\'"), HasSubstr("--write-baseline"));
  const Ran page = run("unspool manual man | groff -man -ww -Tascii -P-cbou");
  EXPECT_EQ(page.err, "");
  EXPECT_THAT(page.out, testing::ContainsRegex("VERDICTS.*no-cfi.*EXIT STATUS.*A +gate +failed"));
  EXPECT_EQ(must_run(R"(bash -c 'source <(unspool manual bash)
    COMP_WORDS=(unspool check --write-b) COMP_CWORD=2
    $(complete -p unspool | sed -E "s/.*-F ([^ ]+).*/\1/") unspool --write-b check
    echo $COMPREPLY')"),
            "--write-baseline\n");
}

}  // namespace
}  // namespace unspool::test
