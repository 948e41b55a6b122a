// The unwinder in the running kernel, on this process's own stack.
#include <unistd.h>

#include <csignal>

#include "tests/support/tools.h"
#include "walker/own_stack.h"

namespace unspool::test {
namespace {

class InKernel : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string missing = missing_bpf_privileges(); !missing.empty())
      GTEST_SKIP() << missing;
    modules_ = compile_own_modules();
    unwinder_.emplace(unwinder_for_self(modules_));
  }

  std::pair<unsigned, uwt_status> depth_and_end() {
    std::pair result(0U, UWT_OK);
    unwinder_->object().run();
    unwinder_->drain([&](const uwt_stack& stack) {
      result = {stack.depth, static_cast<uwt_status>(stack.end)};
    });
    return result;
  }

  // Throws unless the frames are the host runtime's.
  size_t checked_depth() { return sample_and_compare(*unwinder_, modules_).size(); }

  std::vector<OwnModule> modules_;
  std::optional<KernelUnwinder> unwinder_;
};

TEST_F(InKernel, DeepStacksHaveTheHostRuntimesFramesColdAndWarm) {
  call_at_depth(600, [&] {
    EXPECT_GT(checked_depth(), 600);
    EXPECT_GT(checked_depth(), 600);
  });
  EXPECT_EQ(unwinder_->lost_samples(), 0);
}

TEST_F(InKernel, ADeeperStackEndsAtTheLimit) {
  call_at_depth(UWT_MAX_FRAMES, [&] {
    EXPECT_THAT(depth_and_end(), testing::Pair(UWT_MAX_FRAMES, UWT_DEPTH_LIMIT));
  });
}

TEST_F(InKernel, CrossesASignalFrame) {
  static std::function<void()> handler;
  size_t depth = 0;
  handler = [&] { depth = checked_depth(); };
  const auto previous = std::signal(SIGUSR1, [](int) { handler(); });
  call_at_depth(50, [] { std::raise(SIGUSR1); });
  std::signal(SIGUSR1, previous);
  EXPECT_GT(depth, 50);
}

TEST_F(InKernel, CachedRulesDoNotOutliveTheirMappings) {
  EXPECT_EQ(depth_and_end().second, UWT_ROOT);
  unwinder_->set_process(getpid(), modules_[0].sidecar.arch(), {});
  EXPECT_THAT(depth_and_end(), testing::Pair(1, UWT_NO_MODULE));
  unwinder_->forget_process(getpid());
  EXPECT_THAT(depth_and_end(), testing::Pair(0, UWT_NO_MODULE));
}

TEST_F(InKernel, ThePerfEventProgramLoadsWithTheLargestArena) {
  EXPECT_TRUE(KernelUnwinder(KernelUnwinder::Trigger::perf_event, kMaxArenaLimit).report().loaded);
}

TEST_F(InKernel, MeasureReportsALoadAndATime) {
  const auto ours = unspool_json("budget --measure /proc/self/exe").at(0);
  EXPECT_EQ(object_at(ours, "measured").getBoolean("loaded"), true);
  EXPECT_GT(number_at(object_at(ours, "measured"), "ns_per_frame"), 0);
  const auto other =
      unspool_json("budget --measure --program " UNSPOOL_BUILD_DIR "/unwinder.bpf.o").at(0);
  EXPECT_GT(number_at(object_at(other, "measured"), "processed_insns"), 0);
}

TEST(Measure, WithoutPrivilegesSaysWhatIsNeeded) {
  const std::string drop =
      missing_bpf_privileges().empty() ? "setpriv --bounding-set -all --inh-caps -all " : "";
  const Ran ran = run(drop + "unspool budget --measure /proc/self/exe");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, testing::HasSubstr("CAP_BPF"));
}

}  // namespace
}  // namespace unspool::test
