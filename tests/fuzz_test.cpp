#include "tests/support/tools.h"

namespace unspool::test {
namespace {

TEST(Fuzz, EveryTargetAcceptsSeedsFromTheCorpus) {
  const std::string fuzzer = UNSPOOL_BUILD_DIR "/fuzz/unspool_fuzz";
  must_run(source_path("fuzz/make-samples") + " " UNSPOOL_BUILD_DIR " samples");
  const std::string targets = must_run(fuzzer + " list");
  ASSERT_THAT(targets, testing::HasSubstr("emulator\n"));
  for (const llvm::StringRef target : llvm::split(llvm::StringRef(targets).rtrim(), '\n')) {
    const Ran ran = run(fmt::format(
        "mkdir {1} && {0} seed {1} {1} samples/* && {0} replay {1} {1}/*", fuzzer, target.str()));
    EXPECT_EQ(ran.exit, 0) << ran.err;
  }
}

}  // namespace
}  // namespace unspool::test
