// `record`, in the running kernel.
#include "loader/kernel_object.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

class Recorder : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string missing = missing_bpf_privileges(); !missing.empty())
      GTEST_SKIP() << missing;
  }

  static Unwound record(const std::string& command, const std::string& prefix = "") {
    return stacks_from(prefix + "unspool record --format json -- " + command);
  }

  static size_t count_deep(const Unwound& unwound) {
    return unwound.count([](const SeenStack& stack) {
      return stack.end == "root" &&
             std::ranges::count(stack.frames, "descend", &SeenFrame::function) == 300;
    });
  }
};

TEST_F(Recorder, GetsTheWholeOfAStackFarLargerThanPerfCopies) {
  build(target("x86_64"), "deep.c", "-o deep");
  // Every stack is copied until the unwinder is loaded. At the default rate, these would fill the
  // ring buffer whenever a busy machine stalled the reader for 50 ms.
  const Unwound unwound = stacks_from("unspool record -F 199 --format json -- ./deep 5000");
  fmt::print("figure: 300 frames of 1 KiB: {} of {} samples are whole\n", count_deep(unwound),
             unwound.stacks.size());
  EXPECT_GT(unwound.stacks.size(), 500);
  EXPECT_GE(count_deep(unwound), 0.99 * unwound.stacks.size()) << unwound.messages;
  EXPECT_TRUE(std::ranges::is_sorted(unwound.stacks, {}, &SeenStack::time));
  EXPECT_THAT(unwound.messages, HasSubstr("; 0 lost"));
}

TEST_F(Recorder, FollowsForkExecAndDlopenAndSamplesNothingElse) {
  build(target("x86_64"), "deep.c", "-o deep && cp deep bystander");
  build(target("x86_64"), "deep.c", "-shared -fPIC -o plugin.so");
  const Unwound unwound =
      record("sh -c './deep 150 & exec ./deep ./plugin.so 300'; wait", "./bystander 500 & ");
  EXPECT_GE(count_deep(unwound), 0.9 * unwound.stacks.size()) << unwound.messages;
  EXPECT_GT(
      unwound.count([](auto& stack) { return stack.chain_in("plugin.so").starts_with("descend"); }),
      100);
  EXPECT_GT(
      unwound.count([](auto& stack) { return stack.chain_in("deep").starts_with("descend"); }), 50);
  EXPECT_EQ(unwound.count([](auto& stack) { return !stack.chain_in("bystander").empty(); }), 0);
}

TEST_F(Recorder, CrossesSignalsAndTheVdsoOfEitherWordSize) {
  for (const char* arch : {"x86_64", "i386"}) {
    build(target(arch), "busy.c", "-o busy");
    const Unwound unwound = record("./busy 400");
    EXPECT_GE(unwound.share_at_root(), 0.97) << unwound.messages;
    EXPECT_GT(unwound.count([&](auto& stack) {
      return stack.arch == arch &&
             stack.chain_in("busy").ends_with("use_libc on_signal <signal> work main _start");
    }),
              20);
  }
}

TEST_F(Recorder, ReadsAProgramThatHasBeenDeleted) {
  build(target("x86_64"), "deep.c", "-o deep");
  const Unwound unwound = record("/proc/self/fd/3 200", "exec 3<deep; rm deep; ");
  EXPECT_GT(count_deep(unwound), 100) << unwound.messages;
}

TEST_F(Recorder, UsesRepairedRowsAlsoInAContainer) {
  if (run("unshare --pid --fork --mount-proc true").exit != 0)
    GTEST_SKIP() << "a PID namespace needs CAP_SYS_ADMIN";
  build(target("x86_64"), "wrong_rows.c", "-o wrong");
  const Unwound unwound = record("./wrong", "unshare --pid --fork --mount-proc ");
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.chain_in("wrong") == "forgets_push main _start" &&
           stack.frames[0].method == "repaired";
  }),
            20)
      << unwound.messages;
}

TEST_F(Recorder, LeavesIgnoredSignalsIgnored) {
  const auto ignored = [](const std::string& prefix) {
    return must_run("trap '' HUP INT TERM PIPE; " + prefix + "grep SigIgn /proc/self/status");
  };
  EXPECT_EQ(ignored("unspool record -o out -- "), ignored(""));
  EXPECT_EQ(must_run("unspool record -o out -- grep SigIgn /proc/self/status"),
            must_run("grep SigIgn /proc/self/status"));
  // The command asks for SIGHUP again, and would die of one that was passed on.
  EXPECT_EQ(must_run("trap '' HUP; unspool record -o out -- env --default-signal=HUP "
                     "sh -c 'kill -HUP $PPID; sleep 0.2; echo alive'"),
            "alive\n");
}

TEST_F(Recorder, KeepsTheCommandsOutputApartAndReportsItsFailure) {
  const Ran piped = run("unspool record --format folded -- sh -c 'echo greeting; exit 3'");
  EXPECT_EQ(piped.exit, 0);
  EXPECT_THAT(piped.out, testing::Not(HasSubstr("greeting")));
  EXPECT_THAT(piped.err, testing::AllOf(HasSubstr("greeting"), HasSubstr("sh exited with 3")));
  EXPECT_EQ(must_run("unspool record -o out -- echo -j --format && test -e out"), "-j --format\n");

  write_file("kept", "old");
  for (const auto& [arguments, message] :
       {std::pair("-o kept -- ./missing", "cannot run ./missing"),
        {"-o no/such -- rm kept", "cannot write no/such"},
        {"--flamegraph no/such -- rm kept", "cannot write no/such"},
        {"-o kept -- cat kept", "it is an input"}}) {
    const Ran ran = run(fmt::format("unspool record {}", arguments));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
    EXPECT_EQ(read_file("kept"), "old");
  }
}

}  // namespace
}  // namespace unspool::test
