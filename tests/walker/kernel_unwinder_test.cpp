// The unwinder in the running kernel, on this process's own stack.
#include <linux/perf_event.h>
#include <llvm/ADT/ScopeExit.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "compiler/compile.h"
#include "loader/own_stack.h"
#include "tests/support/tools.h"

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
    unwinder_->drain([&](const uwt_stack& stack, std::span<const uint64_t> /*kernel_pcs*/) {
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

TEST_F(InKernel, TheRoomOfRemovedTablesIsJoinedAndReusedOnlyOnceReclaimed) {
  const Sidecar& sidecar = modules_.back().sidecar;
  const uint64_t size = arena_bytes_of_table(sidecar);
  KernelUnwinder unwinder(KernelUnwinder::Trigger::request, 3 * size);
  for (uint64_t offset = 0; offset < 3 * size; offset += size)
    EXPECT_EQ(unwinder.add_table(sidecar), offset);
  for (const uint64_t offset : {size, 2 * size}) unwinder.remove_table(offset);
  EXPECT_THROW(unwinder.add_table(sidecar), Error);
  unwinder.reclaim(UINT64_MAX);
  const size_t more_than_one_table = size / sizeof(uwt_mapping) + 1;
  unwinder.set_process(1, sidecar.arch(), std::vector<uwt_mapping>(more_than_one_table));
  EXPECT_THROW(unwinder.add_table(sidecar), Error);
}

// The first stack of a program that has got as far as `depth` frames, or none within five seconds.
std::vector<uint64_t> sample_child(std::string path, const Sidecar& sidecar, unsigned depth) {
  KernelUnwinder unwinder(KernelUnwinder::Trigger::perf_event, 1 << 20);
  const uint32_t offset = unwinder.add_table(sidecar);
  pid_t child = 0;
  const std::array<char*, 2> arguments{path.data(), nullptr};
  if (posix_spawn(&child, path.c_str(), nullptr, nullptr, arguments.data(), environ) != 0) {
    fail("cannot run {}", path);
  }
  const auto stop = llvm::make_scope_exit([&] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  });
  unwinder.set_process(child, sidecar.arch(), mappings_of(sidecar, offset, 0));

  perf_event_attr clock{};
  clock.type = PERF_TYPE_SOFTWARE;
  clock.size = sizeof clock;
  clock.config = PERF_COUNT_SW_CPU_CLOCK;
  clock.sample_period = 1'000'000;
  const int event = syscall(SYS_perf_event_open, &clock, child, -1, -1, 0);
  EXPECT_EQ(ioctl(event, PERF_EVENT_IOC_SET_BPF, unwinder.object().program_descriptor()), 0);
  std::vector<uint64_t> pcs;
  for (int attempt = 0; attempt < 500 && pcs.empty(); ++attempt) {
    usleep(10'000);
    unwinder.drain([&](const uwt_stack& stack, std::span<const uint64_t> /*kernel_pcs*/) {
      if (stack.end == UWT_ROOT && stack.depth == depth) pcs.assign(stack.pcs, stack.pcs + depth);
    });
  }
  close(event);
  return pcs;
}

TEST_F(InKernel, SamplesAnotherProcessOfEitherWordSize) {
  write_file("spin.c", R"(
    void descend(int depth) {
      if (depth > 0) descend(depth - 1);
      for (;;) {}
    }
    void _start(void) {
      __asm__(".cfi_undefined " RETURN_ADDRESS);
      descend(40);
    })");
  for (const auto& [name, pc] : {std::pair("x86_64", "rip"), {"i386", "eip"}}) {
    must_run(fmt::format(R"(clang --target={} -DRETURN_ADDRESS='"{}"' -O0 -fomit-frame-pointer )"
                         "-fasynchronous-unwind-tables -static -nostdlib -fuse-ld=lld spin.c -o {}",
                         target(name).triple, pc, name));
    const Binary binary(map_file(scratch(name)));
    std::vector<std::string> expected(41, "descend");
    expected.emplace_back("_start");
    std::vector<std::string> names;
    for (const uint64_t address : sample_child(scratch(name), compile(binary, {}).sidecar, 42)) {
      names.emplace_back(binary.function_at(address)->name);
    }
    EXPECT_EQ(names, expected) << name;
  }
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
  const std::string drop = missing_bpf_privileges().contains("CAP_BPF")
                               ? ""
                               : "setpriv --bounding-set -all --inh-caps -all ";
  const Ran ran = run(drop + "unspool budget --measure /proc/self/exe");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, testing::HasSubstr("CAP_BPF"));
}

}  // namespace
}  // namespace unspool::test
