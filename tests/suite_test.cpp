// Rules for the tests themselves.
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

// A missing tool or input has to fail, or a run that tested nothing would pass.
TEST(Suite, SkipsATestOnlyForWantOfAPrivilege) {
  const std::string skips = must_run(fmt::format(
      R"(grep -rPzoh --include='*.cpp' --include='*.h' '.*\n.*GTEST[_]SKIP[^;]*;' '{}')",
      source_path("tests")));
  ASSERT_FALSE(skips.empty());
  for (const llvm::StringRef skip : llvm::split(skips, llvm::StringRef("\0", 1))) {
    if (skip.empty()) continue;
    EXPECT_THAT(skip.str(), testing::ContainsRegex("CAP_|needs root|needs access|privilege"));
  }
}

}  // namespace
}  // namespace unspool::test
