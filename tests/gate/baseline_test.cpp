#include "tests/support/faulty.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

int gate() { return run("unspool check a.so --baseline known").exit; }

class Stripped : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(OrNot, Stripped, testing::Values("", "-s -Wl,--exclude-libs,ALL"));

TEST_P(Stripped, ABaselineSurvivesMovingAndCatchesWhatIsNew) {
  const std::string hidden = ".hidden f, g\n";
  const std::string f = faulty("f", "call g");
  const std::string g = faulty("g", "xor %eax,%eax");
  link_library(hidden + f + g, GetParam());
  ASSERT_EQ(run("unspool check a.so").exit, 1);
  must_run("unspool check a.so --write-baseline known");

  link_library(hidden + ".space 64, 0xcc\n" + g + f, GetParam());
  EXPECT_EQ(gate(), 0);
  EXPECT_EQ(run("mkdir other && cp a.so other && unspool check other --baseline known").exit, 0);

  link_library(hidden + f + g + ".hidden twin\n" + faulty("twin", "xor %eax,%eax"), GetParam());
  EXPECT_EQ(gate(), 1) << "a second, identical function";

  link_library(hidden + f + faulty("g", ".cfi_offset %rbp,-8\n xor %eax,%eax"), GetParam());
  EXPECT_EQ(gate(), 1) << "a new fault in a listed function";
}

TEST(Baseline, ReportsWhatWasFixed) {
  link_library(faulty("f") + faulty("g", "nop"));
  must_run("unspool check a.so --write-baseline known");
  link_library(faulty("f"));
  EXPECT_THAT(must_run("unspool check a.so --baseline known"), HasSubstr("fixed"));
}

TEST(Baseline, OpensAfterAnEditorHasSavedIt) {
  link_library(faulty("f"));
  must_run(R"(unspool check a.so --write-baseline plain
    (printf '\357\273\277'; cat plain; printf '\n# why\n') | sed 's/$/ \r/' >known)");
  EXPECT_EQ(gate(), 0);
  const Ran ran = run("echo nonsense >>plain; unspool check a.so --baseline plain");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, testing::AllOf(HasSubstr("plain"), HasSubstr("line")));
}

TEST(Baseline, DoesNotExcuseAFaultThatHasSpreadToACall) {
  link_library(faulty("f", "nop"));
  must_run("unspool check a.so --write-baseline known");
  link_library(faulty("f", "call *%rsi"));
  EXPECT_EQ(gate(), 1);
  must_run("unspool check a.so --write-baseline known");
  link_library(faulty("f", "nop"));
  EXPECT_EQ(gate(), 0) << "the other way, it has shrunk";
}

TEST(Baseline, DoesNotExcuseAFaultThatHasSpreadToAnotherCall) {
  // A few findings have a line each, and many share one.
  for (const int count : {1, 20}) {
    const auto link = [&](int calls) {
      std::string source = faulty("f", fmt::format(".rept {}; call *%rsi; .endr", calls));
      for (int i = 1; i < count; ++i) source += faulty(fmt::format("g{}", i), "call *%rsi");
      link_library(source);
    };
    link(2);
    must_run("unspool check a.so --write-baseline known");
    for (const int calls : {1, 2, 3}) {
      link(calls);
      EXPECT_EQ(gate(), calls > 2 ? 1 : 0) << count << " findings, " << calls << " calls";
    }
  }
}

TEST(Baseline, IsNotUsedUpByStartUpCodeThatLooksTheSame) {
  const std::string code = "sub $8,%rsp; add $8,%rsp; ret\n";
  link_library(".section .init,\"ax\"; .globl _init; .hidden _init; _init: " + code + ".text\n" +
                   sound("f") + code + sound("g"),
               "-s");
  must_run("unspool check a.so --fail-on no-cfi --write-baseline known");
  EXPECT_EQ(run("unspool check a.so --fail-on no-cfi").exit, 1);
  EXPECT_EQ(run("unspool check a.so --fail-on no-cfi --baseline known").exit, 0);
}

TEST(Baseline, SurvivesStrippingAndTheReverse) {
  std::string source = faulty("lone", "call *%rdi") + ".hidden lone\n";
  for (int i = 0; i < 20; ++i)
    source += faulty(fmt::format("f{}", i), fmt::format(".rept {}; inc %eax; .endr", i)) +
              fmt::format(".hidden f{}\n", i);
  link_library(source);
  must_run("mkdir bare && strip a.so -o bare/a.so");
  for (const auto& [from, to] : {std::pair("a.so", "bare/a.so"), {"bare/a.so", "a.so"}}) {
    const std::string out = must_run(fmt::format(
        "unspool check {} --write-baseline known && unspool check {} --baseline known", from, to));
    EXPECT_THAT(out, testing::Not(HasSubstr("fixed")));
  }
}

TEST_P(Stripped, OneCauseTakesOneLineAndStillNamesWhatIsNew) {
  const auto many = [](int first, int end) {
    std::string source;
    for (int i = first; i < end; ++i) {
      const std::string name = fmt::format("f{}", i);
      source +=
          faulty(name, fmt::format("mov %rax,-{}(%rsp)", 8 * (i + 1))) + ".hidden " + name + "\n";
    }
    return source;
  };
  link_library(many(0, 1000), GetParam());
  EXPECT_EQ(must_run("unspool check a.so --write-baseline known >/dev/null; wc -l <known"), "2\n");
  EXPECT_EQ(gate(), 0);

  link_library(many(1, 1001), GetParam());
  const auto file = unspool_json("check a.so --baseline known --only-new").at(0);
  EXPECT_EQ(file.getBoolean("passed"), false) << "a new fault in place of a mended one";
  EXPECT_EQ(objects_at(file, "findings").size(), 1);
  ASSERT_NE(file.getArray("fixed"), nullptr);
  EXPECT_EQ(file.getArray("fixed")->size(), 1);
}

TEST(Baseline, AnotherFunctionWithTheSameCodeIsNew) {
  link_library(faulty("f"));
  must_run("unspool check a.so --write-baseline known");
  link_library(faulty("g"));
  EXPECT_EQ(gate(), 1);
}

TEST(Baseline, RenewingItUnderASelectionKeepsTheRest) {
  link_library(faulty("f") + faulty("g", "nop"));
  must_run(
      "unspool check a.so --write-baseline known && unspool check a.so --only f --baseline known "
      "--write-baseline known");
  EXPECT_EQ(gate(), 0);
}

TEST(Baseline, WhatIsNotSelectedIsNotFixed) {
  link_library(faulty("f") + faulty("g", "nop"));
  EXPECT_THAT(must_run("unspool check a.so --write-baseline known; unspool check a.so --baseline "
                       "known --only f"),
              testing::Not(HasSubstr("fixed")));
}

TEST_P(Stripped, DiffNamesAFunctionThatLostItsRules) {
  write_file("keep.c", "int other(int); int keep(int x) { return other(x) + 1; }");
  write_file("lose.c", R"(int other(int);
    __attribute__((visibility("hidden"))) int lose(int x) { return other(x) * other(7) + 3; }
    void* table[] = {lose};)");
  must_run(fmt::format(R"(gcc -O2 -fPIC -c keep.c lose.c && gcc -shared {0} keep.o lose.o -o old.so
    gcc -shared {0} lose.o keep.o -o moved.so
    gcc -O2 -fPIC -fno-asynchronous-unwind-tables -c lose.c && gcc -shared {0} lose.o keep.o -o new.so)",
                       GetParam()));
  EXPECT_EQ(run("unspool diff old.so moved.so").exit, 0);
  EXPECT_EQ(run("unspool diff old.so new.so").exit, 1);
  EXPECT_EQ(objects_at(unspool_json("diff old.so new.so").at(0), "lost").size(), 1);
  EXPECT_EQ(objects_at(unspool_json("diff new.so old.so").at(0), "gained").size(), 1);
}

}  // namespace
}  // namespace unspool::test
