#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// Its row for the push is missing. `after` goes between the push and the pop.
std::string faulty(const std::string& name, const std::string& after = "") {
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

void link(const std::string& source, const std::string& flags = "") {
  write_file("a.s", source);
  must_run("gcc -shared -nostdlib a.s -o a.so " + flags);
}

int gate() { return run("unspool check a.so --baseline known").exit; }

class Stripped : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(OrNot, Stripped, testing::Values("", "-s -Wl,--exclude-libs,ALL"));

TEST_P(Stripped, ABaselineSurvivesMovingAndCatchesWhatIsNew) {
  const std::string hidden = ".hidden f, g\n";
  const std::string f = faulty("f", "call g");
  const std::string g = faulty("g", "xor %eax,%eax");
  link(hidden + f + g, GetParam());
  ASSERT_EQ(run("unspool check a.so").exit, 1);
  must_run("unspool check a.so --write-baseline known");

  link(hidden + ".space 64, 0xcc\n" + g + f, GetParam());
  EXPECT_EQ(gate(), 0);
  EXPECT_EQ(run("mkdir other && cp a.so other && unspool check other --baseline known").exit, 0);

  link(hidden + f + g + ".hidden twin\n" + faulty("twin", "xor %eax,%eax"), GetParam());
  EXPECT_EQ(gate(), 1) << "a second, identical function";

  link(hidden + f + faulty("g", ".cfi_offset %rbp,-8\n xor %eax,%eax"), GetParam());
  EXPECT_EQ(gate(), 1) << "a new fault in a listed function";
}

TEST(Baseline, ReportsWhatWasFixed) {
  link(faulty("f") + faulty("g", "nop"));
  must_run("unspool check a.so --write-baseline known");
  link(faulty("f"));
  EXPECT_THAT(must_run("unspool check a.so --baseline known"), HasSubstr("fixed"));
}

TEST(Baseline, OpensAfterAnEditorHasSavedIt) {
  link(faulty("f"));
  must_run(R"(unspool check a.so --write-baseline plain
    (printf '\357\273\277'; cat plain; printf '\n# why\n') | sed 's/$/ \r/' >known)");
  EXPECT_EQ(gate(), 0);
  const Ran ran = run("echo nonsense >>plain; unspool check a.so --baseline plain");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, testing::AllOf(HasSubstr("plain"), HasSubstr("line")));
}

TEST(Gate, FailsWithNothingToCheck) {
  EXPECT_NE(run("mkdir empty && echo text >empty/notes && unspool check empty").exit, 0);
  link(".data\n.quad 1\n");
  EXPECT_NE(run("unspool check a.so").exit, 0);
}

TEST(Gate, TightensOnRequest) {
  link(
      ".cfi_startproc\n ret\n .cfi_endproc\n.globl bare; .type bare,@function\nbare: push %rbx; "
      "pop %rbx; ret\n.size bare,.-bare\n");
  EXPECT_EQ(run("unspool check a.so --min-proved 100").exit, 0);
  EXPECT_EQ(run("unspool check a.so --fail-on wrong,no-cfi").exit, 1);
  link(faulty("f"));
  EXPECT_EQ(run("unspool check a.so --fail-on unproven").exit, 0);
  EXPECT_EQ(run("unspool check a.so --fail-on unproven --min-proved 50").exit, 1);
}

TEST(Sarif, CarriesTheSourceLine) {
  link(faulty("f", "xor %eax,%eax"), "-g");
  const auto log = parse_json_lines(run("unspool check a.so --format sarif").out).at(0);
  EXPECT_EQ(text_at(log, "version"), "2.1.0");
  const auto result = objects_at(objects_at(log, "runs").at(0), "results").at(0);
  const auto place = object_at(objects_at(result, "locations").at(0), "physicalLocation");
  EXPECT_THAT(text_at(object_at(place, "artifactLocation"), "uri"), testing::EndsWith("a.s"));
  EXPECT_THAT(number_at(object_at(place, "region"), "startLine"), testing::AnyOf(3, 4));
}

TEST(Html, ShowsFindingsInABrowserAndKeepsNamesAsText) {
  link(faulty("f"));
  must_run(R"(gcc -c a.s && objcopy --redefine-sym 'f=</script><i id=planted>' a.o
    gcc -shared -nostdlib a.o -o a.so
    unspool check a.so --html report.html; test -e report.html)");
  const std::string page = dump_in_browser("report.html");
  EXPECT_THAT(page, HasSubstr("&lt;/script&gt;&lt;i id=planted&gt;"));
  EXPECT_THAT(page, testing::Not(HasSubstr("<i id=\"planted\"")));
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
