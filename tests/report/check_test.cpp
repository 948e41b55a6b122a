#include <set>

#include "tests/support/faulty.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

void link_every_harm() {
  link_library(without_rows("leaf") + faulty("between", "nop") +
                   without_rows("caller", "call *%rdi") + faulty("thrower", "call *%rdi") +
                   sound("fine"),
               "-g");
}

TEST(CheckText, PutsTheMostHarmfulFirstAndStartUpCodeInOneLine) {
  link_every_harm();
  const std::string out = run("gcc -shared a.s -o a.so; unspool check a.so").out;
  std::vector<size_t> places;
  for (const char* words : {"in thrower+", "in caller,", "in between+", "in leaf,", "start-up code",
                            "can be unwound", "\nfailed"})
    places.push_back(out.find(words));
  EXPECT_TRUE(std::ranges::is_sorted(places) && places.back() != std::string::npos) << out;
  EXPECT_THAT(out, testing::Not(HasSubstr("_init")));
}

TEST(CheckText, GivesTheShareThatCanBeUnwoundAndATotal) {
  link_library(sound("f") + without_rows("g"));  // of one byte and three
  const std::string out = must_run(
      "mkdir in && cp a.so in && cp a.so in/b.so && ln -s gone in/link && unspool check in -q");
  EXPECT_EQ(out,
            "total of 2 files: 2 functions: 2 proved, 0 wrong, 0 unproven; 2 places without rows; "
            "25.00% of the code can be unwound\npassed: 1 file skipped\n");
}

llvm::json::Object sarif_run(const std::string& arguments) {
  const auto log = parse_json_lines(run("unspool check --format sarif " + arguments).out).at(0);
  EXPECT_EQ(text_at(log, "version"), "2.1.0");
  return objects_at(log, "runs").at(0);
}

TEST(Sarif, CarriesTheSourceLine) {
  link_library(faulty("f", "xor %eax,%eax"), "-g");
  const auto log = parse_json_lines(run("unspool check a.so --format sarif").out).at(0);
  EXPECT_EQ(text_at(log, "version"), "2.1.0");
  const auto result = objects_at(objects_at(log, "runs").at(0), "results").at(0);
  const auto place = object_at(objects_at(result, "locations").at(0), "physicalLocation");
  EXPECT_THAT(text_at(object_at(place, "artifactLocation"), "uri"), testing::EndsWith("a.s"));
  EXPECT_THAT(number_at(object_at(place, "region"), "startLine"), testing::AnyOf(3, 4));
}

TEST(Sarif, HasWhatCodeScanningRequires) {
  link_library(faulty("f") + faulty("g") + ".hidden f, g\n", "-s");
  const auto log = sarif_run("a.so missing.so --min-proved 50");
  std::set<std::string> rules;
  for (const auto& rule : objects_at(object_at(object_at(log, "tool"), "driver"), "rules")) {
    rules.insert(text_at(rule, "id"));
    for (const char* key : {"shortDescription", "fullDescription", "help"})
      EXPECT_NE(text_at(object_at(rule, key), "text"), "");
  }
  std::vector<std::string> seen;
  std::set<std::string> hashes;
  for (const auto& result : objects_at(log, "results")) {
    seen.push_back(text_at(result, "ruleId"));
    EXPECT_TRUE(rules.contains(seen.back()));
    EXPECT_TRUE(
        hashes.insert(text_at(object_at(result, "partialFingerprints"), "primaryLocationLineHash"))
            .second);
    const auto place = object_at(objects_at(result, "locations").at(0), "physicalLocation");
    for (const char* key : {"startLine", "startColumn", "endLine", "endColumn"})
      EXPECT_GE(number_at(object_at(place, "region"), key), 1);
  }
  EXPECT_THAT(seen, testing::ElementsAre("wrong", "wrong", "gate", "unread-input"));
  EXPECT_EQ(objects_at(log, "invocations").at(0).getBoolean("executionSuccessful"), false);
}

TEST(Sarif, CanHoldOnlyWhatIsNew) {
  link_library(faulty("f"));
  must_run("unspool check a.so --write-baseline known");
  link_library(faulty("f") + faulty("g"));
  EXPECT_EQ(objects_at(sarif_run("a.so --baseline known"), "results").size(), 2);
  const auto results = objects_at(sarif_run("a.so --baseline known --only-new"), "results");
  ASSERT_EQ(results.size(), 1);
  EXPECT_THAT(text_at(object_at(results[0], "message"), "text"), HasSubstr("in g+"));
}

// tests/report/page_test.js has the steps. It drives Chromium with real keys, clicks and history.
TEST(Html, WorksInABrowser) {
  link_every_harm();
  must_run("mv a.so first.so");
  std::string many = faulty("planted");
  for (int i = 0; i < 50; ++i) many += faulty(fmt::format("old{}", i), "nop");
  const auto link_second = [](const std::string& source) {
    link_library(source);
    must_run(R"(gcc -c a.s && objcopy --redefine-sym 'planted=</script><i id=planted>' a.o
      gcc -shared -nostdlib a.o -o second.so)");
  };
  link_second(many);
  must_run("unspool check second.so --write-baseline known");
  link_second(many + faulty("fresh", "call *%rdi"));
  link_library(sound("fine") + without_rows("leaf"));
  run(R"(unspool check first.so second.so a.so --baseline known --html failed.html
    unspool check a.so --html passed.html
    unspool check a.so --min-proved 90 --html short.html
    unspool check missing.so --html unread.html)");
  const Ran ran = run(fmt::format("node '{}'", source_path("tests/report/page_test.js")));
  EXPECT_EQ(ran.exit, 0) << ran.out << ran.err;
}

}  // namespace
}  // namespace unspool::test
