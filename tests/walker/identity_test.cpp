// No stack is walked or named with a file other than the one that ran.
#include <set>

#include "loader/kernel_object.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Two programs, each busy in a function of its own name, and then crashing if given an argument.
// Their headers are the same, unless `padding` makes the second longer.
void build_twins(const std::string& flags = "-Wl,--build-id=none", int padding = 0) {
  write_file("twin.c", R"(
    #include <time.h>
    volatile long sum;
    __attribute__((noinline)) void NAME(void) { for (int i = 0; i < 100000; ++i) sum += i; }
    int main(int count) {
      __asm__(".fill " PADDING ", 1, 0x90");
      while (clock() < 80000) NAME();
      return count > 1 ? *(volatile int*)0 : 0;
    })");
  must_run(fmt::format(R"(gcc -w -O1 twin.c {0} -DNAME=one -DPADDING='"0"' -o one &&
                          gcc -w -O1 twin.c {0} -DNAME=two -DPADDING='"{1}"' -o two)",
                       flags, padding));
}

size_t count_in(const Unwound& unwound, std::string_view function) {
  return unwound.count([&](auto& stack) { return stack.has(&SeenFrame::function, function); });
}

class RecordedFile : public WithPerf {};

TEST_F(RecordedFile, WithoutABuildIdIsRefusedOnceReplacedOrOverwritten) {
  build_twins();
  for (const auto& [change, reason] : {std::pair("rm program; cp two program", "not the inode"),
                                       {"cp two program", "written after it was mapped"}}) {
    must_run("cp one program");
    record("./program");
    const Unwound before = unwind("perf.data");
    EXPECT_GT(count_in(before, "one"), 20);
    EXPECT_THAT(before.messages, Not(HasSubstr("warning")));

    must_run(change);
    const Unwound after = unwind("perf.data");
    EXPECT_EQ(count_in(after, "two"), 0);
    EXPECT_THAT(after.messages, HasSubstr(reason));
  }
}

TEST_F(RecordedFile, ThatStacksOnlyPassThroughMayBeLinkedElsewhere) {
  write_file("through.c", "void through(void (*next)(void)) { next(); }");
  write_file("main.c", R"(
    void through(void (*next)(void));
    void spin(void) { for (volatile int i = 0; i < 50000000; ++i) {} }
    int main(void) { through(spin); })");
  must_run(R"(gcc -shared -fPIC -nostartfiles through.c -o through.so
              touch -d yesterday through.so
              gcc main.c $PWD/through.so -o program)");
  record("./program");
  must_run("ln through.so link.so");
  const Unwound unwound = unwind("perf.data");
  EXPECT_GT(count_in(unwound, "through"), 0);
  EXPECT_THAT(unwound.messages, Not(HasSubstr("warning")));
}

TEST_F(RecordedFile, WithoutABuildIdIsDoubtedOnceOverwrittenByAnOlderOne) {
  build_twins();
  must_run("touch -d yesterday two; cp one program");
  record("./program");
  must_run("cp -p two program");
  EXPECT_THAT(unwind("perf.data").messages, HasSubstr("it was changed after it was mapped"));
}

TEST_F(RecordedFile, WithoutABuildIdMayBeACopyThatTheUserNames) {
  build_twins();
  must_run("cp one program");
  record("./program");
  must_run("mkdir kept && cp one kept/program && rm program");
  const Unwound unwound = unwind("perf.data --exe kept/program");
  EXPECT_GT(count_in(unwound, "one"), 20);
  EXPECT_THAT(unwound.messages, HasSubstr("kept/program may be the wrong file"));
}

TEST_F(RecordedFile, RebuiltWhilePerfRanNamesOnlyItsOwnSamples) {
  for (const char* id : {"none", "sha1"}) {
    build_twins(fmt::format("-Wl,--build-id={}", id));
    record("-N sh -c 'cp one program; ./program; sleep 1; cp two program; ./program'");
    const Unwound unwound = unwind("perf.data");
    std::set<int64_t> named;
    for (const SeenStack& stack : unwound.stacks) {
      if (stack.has(&SeenFrame::function, "two")) named.insert(stack.pid);
    }
    EXPECT_EQ(named.size(), 1) << id;
    EXPECT_THAT(unwound.messages, HasSubstr("program: refused"));
  }
}

TEST_F(RecordedFile, ThatWasRenamedIntoPlaceOrSoonOverwrittenIsNotTakenInSilence) {
  build_twins("-Wl,--build-id=sha1");
  must_run("cp one program");
  record("sh -c './program; mv two program'");
  EXPECT_EQ(count_in(unwind("perf.data"), "two"), 0);

  build_twins();
  record("sh -c 'cp one program; ./program; cp two program'");
  EXPECT_THAT(unwind("perf.data").messages, testing::ContainsRegex("program: .*it was written"));
}

TEST_F(RecordedFile, ThatIsStillThereWinsOverAnotherOfItsName) {
  build_twins();
  must_run("mkdir a b && cp one a/program && cp two b/program");
  record("sh -c 'a/program; b/program'");
  EXPECT_GT(count_in(unwind("perf.data --exe a/program"), "two"), 20);
}

TEST(CoreFile, WithoutABuildIdIsToldByItsHeadersOrItsTime) {
  for (const auto& [padding, message] : {std::pair(64, "refused"), {0, "may be the wrong file"}}) {
    build_twins("-Wl,--build-id=none", padding);
    must_run("cp one program; gdb -nx -batch -ex 'run crash' -ex 'gcore core' ./program");
    EXPECT_THAT(unwind("core").messages, Not(HasSubstr("warning")));
    must_run("cp two program");
    EXPECT_THAT(unwind("core").messages, HasSubstr(message));
  }
}

TEST(CoreFile, OfGoIsToldByGosOwnBuildId) {
  const auto build_go = [](const std::string& name) {
    write_file("main.go",
               "package main\nvar p *int\nfunc main() { println(\"" + name + "\", *p) }");
    must_run("GOCACHE=" UNSPOOL_BUILD_DIR "/go-cache go build -o program main.go");
  };
  build_go("one");
  must_run("gdb -nx -batch -ex run -ex 'gcore core' ./program; cp program kept");
  build_go("two");
  EXPECT_THAT(unwind("core").messages, HasSubstr("its Go build id is not the one in the core"));
  EXPECT_THAT(unwind("core --exe kept").messages, Not(HasSubstr("warning")));
}

class LiveFile : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string missing = missing_bpf_privileges(); !missing.empty())
      GTEST_SKIP() << missing;
  }

  static Unwound record(const std::string& script) {
    return stacks_from("unspool record --format json -- sh -c '" + script + "'");
  }
};

TEST_F(LiveFile, MayBeReplacedOrOverwrittenByTheCommand) {
  build_twins("-Wl,--build-id=none", 64);
  const Unwound unwound = record(
      "cp one program; ./program; rm program; cp two program; ./program; cp one program; "
      "./program; : >program");
  std::vector<std::string> order;
  for (const SeenStack& stack : unwound.stacks) {
    const std::string chain = stack.chain_in("program");
    if (chain == "one main _start" || chain == "two main _start")
      order.push_back(chain.substr(0, 3));
  }
  order.erase(std::ranges::unique(order).begin(), order.end());
  EXPECT_THAT(order, testing::ElementsAre("one", "two", "one")) << unwound.messages;
}

TEST_F(LiveFile, InAnotherMountNamespaceIsNotTheHosts) {
  if (run("unshare --mount true").exit != 0) GTEST_SKIP() << "a namespace needs CAP_SYS_ADMIN";
  build_twins();
  const Unwound unwound = record(R"(unshare --mount sh -c "mount --bind two one; ./one")");
  EXPECT_GT(count_in(unwound, "two"), 20) << unwound.messages;
  EXPECT_EQ(count_in(unwound, "one"), 0);
}

}  // namespace
}  // namespace unspool::test
