#include "tests/support/tools.h"

namespace unspool::test {
namespace {

TEST(Fuzz, EveryTargetAcceptsSeedsFromTheCorpus) {
  const std::string fuzzer = UNSPOOL_BUILD_DIR "/fuzz/unspool_fuzz";
  must_run(source_path("fuzz/make-samples") + " " UNSPOOL_BUILD_DIR " samples");
  const std::string targets = must_run(fuzzer + " list");
  ASSERT_THAT(targets, testing::HasSubstr("emulator\n"));
  for (const llvm::StringRef target : llvm::split(llvm::StringRef(targets).rtrim(), '\n')) {
    EXPECT_THAT(
        must_run(fmt::format("mkdir {1} && {0} seed {1} {1} samples/* && {0} replay {1} {1}/*",
                             fuzzer, target.str())),
        testing::MatchesRegex("0 of [1-9][0-9]* refused\n"))
        << target.str();
  }
}

}  // namespace
}  // namespace unspool::test
