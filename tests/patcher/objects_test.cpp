// Objects and archives that have been patched, as linkers see them.
#include "tests/patcher/patching.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

class PatchedObject : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, PatchedObject, each_target(), target_name);

TEST_P(PatchedObject, EachLinkerDoesTheRest) {
  const Target& target = GetParam();
  compile_crossing(target, "-ffunction-sections");
  must_run(fmt::format("clang --target={} -c {} -o clang.o", target.triple,
                       source_path("corpus/patch/hops.S")));
  for (const std::string object : {"hops.o", "clang.o"}) {
    const llvm::json::Object result = patch_in_place(object);
    EXPECT_EQ(number_at(result, "repaired_functions"), 1);
    EXPECT_EQ(number_at(result, "added_functions"), 1);
    EXPECT_EQ(patch_in_place(object).getBoolean("changed"), false);
    for (const char* linker :
         {"", "-B$(dirname $(which ld.lld)) -fuse-ld=lld", "-B/usr/libexec/mold"}) {
      // For these two, what Debian 12's mold links does not pass `check`.
      const bool is_mold = std::string_view(linker).contains("mold");
      if (is_mold && (target.name == "arm" || target.name == "riscv64")) continue;
      SCOPED_TRACE(object + " " + linker);
      EXPECT_EQ(must_run(fmt::format("{}g++ {} -Wl,--gc-sections crossing.o {} -o program 2>&1",
                                     target.gnu, linker, object)),
                "");
      EXPECT_EQ(run("unspool check program --only bare --only miscounted --fail-on no-cfi").exit,
                0);
      if (target.arch().throws_by_exidx) continue;
      EXPECT_TRUE(crosses(target, "program", "throw"));
    }
  }
  EXPECT_THAT(gdb_backtrace(target, "program"), is_whole_stack());
}

TEST_P(PatchedObject, AnArchiveKeepsItsIndexItsGroupsAndItsHandlers) {
  const Target& target = GetParam();
  must_run(fmt::format(
      R"({0}g++ -O0 -fPIC -S {1}/crossing.cpp -o - | sed /cfi_offset/d >a_name_that_is_long.s
    {0}g++ -c a_name_that_is_long.s {1}/hops.S && printf odd >notes
    {0}ar rcs lib.a a_name_that_is_long.o notes hops.o)",
      target.gnu, source_path("corpus/patch")));
  const std::string facts =
      "ar t lib.a; ar p lib.a notes; nm -sg lib.a 2>&1; readelf -g lib.a | cat";
  const std::string before = must_run(facts);
  patch_in_place("lib.a");
  EXPECT_EQ(must_run(facts), before);
  EXPECT_EQ(patch_in_place("lib.a").getBoolean("changed"), false);
  must_run(target.gnu + "g++ lib.a -o program");
  EXPECT_EQ(number_at(summary_of("program"), "wrong"), 0);
  EXPECT_EQ(crosses(target, "program", "throw"), !target.arch().throws_by_exidx);
}

TEST(PatchedObjects, GetAnSframeWithItsRelocations) {
  compile_crossing(target("x86_64"));
  must_run("ar rcs lib.a crossing.o hops.o");
  patch_in_place("--sframe lib.a");
  EXPECT_EQ(patch_in_place("--sframe lib.a").getBoolean("changed"), false);
  EXPECT_THAT(must_run("readelf -r lib.a"), HasSubstr("R_X86_64_PC64"));
  must_run("ar x lib.a && llvm-objcopy -R .eh_frame -R .rela.eh_frame hops.o");
  EXPECT_EQ(number_at(summary_of("hops.o"), "proved"), 2);
}

TEST(PatchedObjects, AThinArchiveAndASignedModuleAreRefused) {
  compile_crossing(target("x86_64"));
  must_run("ar rcsT thin.a hops.o && cp hops.o a.ko && echo '~Module signature appended~' >>a.ko");
  EXPECT_THAT(run("unspool patch --in-place thin.a").err, HasSubstr("thin archive"));
  EXPECT_THAT(run("unspool patch --in-place a.ko").err, HasSubstr("is signed"));
}

TEST(PatchArchive, RowsThatLeadToMoreRowsAreAllWrittenAtOnce) {
  must_run("cp $(arm-linux-gnueabihf-gcc -print-libgcc-file-name) a.a");
  EXPECT_GT(number_at(patch_in_place("a.a"), "added_functions"), 100);
  EXPECT_EQ(patch_in_place("a.a").getBoolean("changed"), false);
}

}  // namespace
}  // namespace unspool::test
