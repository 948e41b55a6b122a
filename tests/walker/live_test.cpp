// `record`: what the kernel hands over and is taught, and processes whose files are hard to reach.
#include "loader/kernel_unwinder.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

class Live : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string missing = missing_bpf_privileges(); !missing.empty())
      GTEST_SKIP() << missing;
    build(target("x86_64"), "live.c", "-pthread -o live");
  }

  static Unwound record(const std::string& command) {
    return stacks_from("unspool record --format json -- " + command);
  }

  static bool has_namespaces() { return run("unshare --pid --fork --mount-proc true").exit == 0; }

  // The stacks that are inside `function`, by their chains in the program and their ends.
  static std::map<std::string, size_t> chains_through(const Unwound& unwound,
                                                      std::string_view function,
                                                      std::string_view program = "live") {
    std::map<std::string, size_t> chains;
    for (const SeenStack& stack : unwound.stacks) {
      if (stack.has(&SeenFrame::function, function))
        ++chains[fmt::format("{}: {}", stack.chain_in(program), stack.end)];
    }
    // A call through the PLT has a frame of its own for a few instructions.
    std::erase_if(chains, [](const auto& each) { return each.first.contains("@plt"); });
    return chains;
  }

  static auto is_only(const std::string& chain) {
    return testing::ElementsAre(testing::Pair(chain + ": root", testing::Gt(50)));
  }

  static size_t copies(const Unwound& unwound) {
    const size_t end = unwound.messages.rfind("took a copy");
    std::string line = unwound.messages.substr(unwound.messages.rfind('\n', end) + 1);
    std::erase(line, ',');
    return std::stoul(line);
  }
};

TEST_F(Live, EveryStackIsRightAndTheKernelLearnsToFinishIt) {
  for (const auto& [kind, function, chain] : {std::tuple("rbx", "spin", "spin in_rbx main _start"),
                                              {"rax", "count", "count in_rax main _start"},
                                              {"null", "null_caller", "null_caller main _start"},
                                              {"fiber", "spin", "spin fiber"},
                                              {"untouched", "spin", "spin untouched"}}) {
    SCOPED_TRACE(kind);
    const Unwound unwound = record(fmt::format("./live {} 1000", kind));
    EXPECT_THAT(chains_through(unwound, function), is_only(chain));
    EXPECT_GT(copies(unwound), 0);
    EXPECT_LT(copies(unwound), unwound.stacks.size() * 3 / 4);
  }
}

TEST_F(Live, TheKernelFinishesTheStacksOfProcessesThatItWasNeverToldOf) {
  const Unwound unwound = record("sh -c 'for i in $(seq 1500); do ls / | wc -l; done >/dev/null'");
  const size_t whole = unwound.count([](auto& stack) { return stack.end == "root"; });
  const size_t empty = unwound.count([](auto& stack) { return stack.end == "no-user-state"; });
  EXPECT_GE(whole, 0.99 * (unwound.stacks.size() - empty)) << unwound.messages;
  EXPECT_LT(copies(unwound), whole * 3 / 4);
}

TEST_F(Live, TheHostGoesOnBeyondTheKernelsDepth) {
  std::string whole = "main;";
  for (int depth = 0; depth <= 1500; ++depth) whole += "recurse;";
  const std::string lines =
      must_run("unspool record --format folded -- ./live recursion 600 | grep ';spin'");
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(lines).trim(), '\n'))
    EXPECT_TRUE(line.starts_with("_start;") && line.contains(whole + "spin")) << line.str();
}

TEST_F(Live, NamesGeneratedCodeFromAMapThatGrowsOrComesAtExit) {
  for (const char* kind : {"jit", "java"}) {
    const Unwound unwound = record(fmt::format("./live {} 1000", kind));
    must_run(fmt::format("rm /tmp/perf-{}.map", unwound.stacks.at(0).pid));
    std::set<std::string> callers;
    for (const SeenStack& stack : unwound.stacks) {
      const auto spin = std::ranges::find(stack.frames, "spin", &SeenFrame::function);
      if (spin == stack.frames.end()) continue;
      ASSERT_EQ(stack.end, "root");
      callers.insert(fmt::format("{} {} {}", spin[1].function, spin[1].method, spin[2].function));
    }
    EXPECT_THAT(callers, testing::ElementsAre("generated_1 frame-pointer generate",
                                              "generated_2 frame-pointer generate"));
    EXPECT_TRUE(std::ranges::is_sorted(unwound.stacks, {}, &SeenStack::time));
    EXPECT_LT(copies(unwound), unwound.stacks.size() * 3 / 4);
  }
}

TEST_F(Live, AReusedAddressKeepsItsOldNameInEarlierSamples) {
  const Unwound unwound = record("./live reuse 600");
  must_run(fmt::format("rm /tmp/perf-{}.map", unwound.stacks.at(0).pid));
  std::set<std::string> callers;
  for (const SeenStack& stack : unwound.stacks) {
    const auto spin = std::ranges::find(stack.frames, "spin", &SeenFrame::function);
    if (stack.frames.end() - spin > 2) callers.insert(spin[1].function + " " + spin[2].function);
  }
  EXPECT_THAT(callers, testing::ElementsAre("generated_1 first", "generated_2 second"));
}

TEST_F(Live, AnEntryPointThatIsWrittenInCIsTheRoot) {
  write_file("bare.c", R"(
    #include <time.h>
    #include <unistd.h>
    __attribute__((noinline)) void spin(void) {
      while (clock() < CLOCKS_PER_SEC) {
        for (volatile int i = 0; i < 100000; ++i) {}
      }
    }
    __attribute__((force_align_arg_pointer)) void _start(void) { spin(); _exit(0); })");
  must_run("gcc -O2 -nostartfiles bare.c -o bare");
  const Unwound unwound = record("./bare");
  EXPECT_THAT(chains_through(unwound, "spin", "bare"), is_only("spin _start"));
  EXPECT_LT(copies(unwound), unwound.stacks.size() * 3 / 4);
}

// The smaller frame's rule finds, in the larger one, the return address that the smaller one left.
TEST_F(Live, FollowsPluginsThatTakeTurnsAtOneAddress) {
  write_file("plugin.c", R"(
    #include <time.h>
    __attribute__((noinline)) void NAME(void) {
      volatile char frame[SIZE];
      frame[0] = 0;
      for (const clock_t end = clock() + 3000; clock() < end;) {
        for (int i = 0; i < 20000; ++i) frame[0] += i;
      }
    }
    int entry(void) { NAME(); return 1; })");
  write_file("host.c", R"(
    #include <dlfcn.h>
    int main(void) {
      for (int i = 0; i < 300; ++i) {
        void* plugin = dlopen(i % 2 ? "./small.so" : "./large.so", RTLD_NOW);
        ((int (*)(void))dlsym(plugin, "entry"))();
        dlclose(plugin);
      }
    })");
  must_run(
      "gcc -O2 -shared -fPIC -DNAME=small -DSIZE=200 plugin.c -o small.so && "
      "gcc -O2 -shared -fPIC -DNAME=large -DSIZE=900 plugin.c -o large.so && gcc host.c -o host");
  const Unwound unwound = record("./host");
  EXPECT_GE(unwound.share_at_root(), 0.95) << unwound.messages;
  for (const std::string name : {"small", "large"}) {
    EXPECT_GT(chains_through(unwound, name, name + ".so")[name + " entry: root"], 200);
  }
}

TEST_F(Live, NamesNothingFalselyAfterTheKernelHasDroppedMappings) {
  write_file("flood.c", R"(
    #include <dlfcn.h>
    #include <signal.h>
    #include <sys/mman.h>
    #include <time.h>
    #include <unistd.h>
    int main(void) {
      void* plugin = dlopen("./old.so", RTLD_NOW);
      kill(getppid(), SIGSTOP);
      for (int i = 0; i < 40000; ++i)
        munmap(mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
      dlclose(plugin);
      plugin = dlopen("./new.so", RTLD_NOW);
      kill(getppid(), SIGCONT);
      ((int (*)(int, clock_t))dlsym(plugin, "descend"))(1, clock() + CLOCKS_PER_SEC);
    })");
  build(target("x86_64"), "deep.c",
        "-shared -fPIC -o old.so && cp old.so new.so && gcc flood.c -o flood");
  const Unwound unwound = record("./flood");
  EXPECT_THAT(chains_through(unwound, "descend", "new.so"), is_only("descend"));
  EXPECT_THAT(unwound.messages, HasSubstr("dropped some changes of mappings"));
}

TEST_F(Live, OutlastsSigquitAndWaitsForTheCommandAfterAnError) {
  EXPECT_EQ(run("env --default-signal=QUIT unspool record -o out -- sh -c 'kill -QUIT $PPID'").exit,
            0);
  EXPECT_EQ(
      must_run(
          "unspool record --format json -o /dev/full -- sh -c './live plain 600; touch ended'; "
          "echo $?; ls ended"),
      "2\nended\n");
}

TEST_F(Live, CrossesV8sFrames) {
  const Unwound unwound = record("node " + source_path("corpus/stacks/round_trips.js") + " 500");
  EXPECT_GE(unwound.share_at_root(), 0.98) << unwound.messages;
  EXPECT_GT(unwound.count([](auto& stack) { return stack.has(&SeenFrame::kind, "boundary"); }),
            100);
}

TEST_F(Live, CrossesGosSwitchesOfStack) {
  must_run("GOCACHE=$PWD/cache go build -o calls_c " + source_path("corpus/stacks/calls_c.go"));
  const Unwound unwound = record("./calls_c 1000");
  EXPECT_GE(unwound.share_at_root(), 0.95) << unwound.messages;
  const auto is_whole_in_c = [](const SeenStack& stack) {
    const std::string chain = stack.chain_in("calls_c");
    return stack.end == "root" && chain.contains("runtime.cgocall main._Cfunc_in_c") &&
           chain.contains("main.callC main.main runtime.main");
  };
  EXPECT_GT(unwound.count(is_whole_in_c), 50);
}

TEST_F(Live, HasTheKernelsFramesAndTheNamesOfThreads) {
  const Unwound unwound = record("dd if=/dev/zero of=/dev/null bs=1M count=4000");
  EXPECT_GT(unwound.count([](const SeenStack& stack) {
    const llvm::json::Array* kernel = stack.json.getArray("kernel_frames");
    return stack.end == "root" && stack.json.getString("thread_name") == "dd" &&
           kernel != nullptr && kernel->size() > 2;
  }),
            10);
}

TEST_F(Live, AttachesToEveryThreadAndLeavesTheProcessAsItWas) {
  // The second recording sees the process start a thread, and then end.
  const Unwound unwound = stacks_from(R"(set -e; mkfifo in out
    ./live serve 100000 <in >out & pid=$!
    exec 3>in; read ready <out
    unspool record -p $pid --duration 0.3 --format folded -o first 3>&-
    grep -q 'worker;spin' first
    attached() { until grep -qs '^Sampling 2 threads' $1; do sleep 0.01; done; }
    env --default-signal=INT unspool record -p $pid -o second 2>log2 3>&- & recorder=$!
    attached log2; kill -INT $recorder; wait $recorder; test -e second
    unspool record -p $pid --format json 2>log3 3>&- & recorder=$!
    attached log3; exec 3>&-; wait $pid; wait $recorder)");
  for (const char* name : {"early", "late"}) {
    EXPECT_GT(unwound.count([&](const SeenStack& stack) {
      return stack.json.getString("thread_name") == name && stack.end == "root" &&
             stack.chain_in("live").starts_with("spin worker");
    }),
              10)
        << name;
  }
}

TEST_F(Live, SaysWhatItHasMissed) {
  EXPECT_THAT(stacks_from("unspool record -F 20 --format json -- sh -c 'for i in $(seq 80); do "
                          "./live plain 20; done'")
                  .messages,
              HasSubstr("the samples cover only"));
  EXPECT_THAT(run("mkfifo hold; unspool record -o out -- sh -c 'cat hold & exit'; echo >hold").err,
              HasSubstr("left 1 process running"));
}

TEST_F(Live, SaysWhatIsWrongWithItsOptions) {
  for (const auto& [arguments, message] :
       {std::pair("", "either a COMMAND"),
        {"-p 1 -- true", "either a COMMAND"},
        {"-p 0", "not a process id"},
        {"-p 2147483647", "cannot attach to 2147483647: No such process"},
        {"-p $$ --duration 0", "more than 0"},
        {"--duration 1 -- true", "goes with -p"}}) {
    const Ran ran = run(fmt::format("unspool record {}", arguments));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST_F(Live, ReadsAProgramInAMemfd) {
  EXPECT_THAT(chains_through(record("./live memfd 300"), "spin", "memfd:in-memory"),
              is_only("spin main _start"));
}

TEST_F(Live, FollowsAProcessIntoNestedNamespacesWithFilesOfItsOwn) {
  if (!has_namespaces()) GTEST_SKIP() << "a namespace needs CAP_SYS_ADMIN";
  write_file("inside.sh",
             "exec 3<live; mount -t tmpfs none /tmp; cat <&3 >/tmp/live; chmod +x /tmp/live\n"
             "/tmp/live java 400; true");
  const std::string enter = "unshare --pid --fork --mount-proc ";
  for (const std::string& outer : {std::string(), enter}) {
    const Unwound unwound = stacks_from(
        fmt::format("{0}unspool record --format json -- {1}{1}sh inside.sh", outer, enter));
    EXPECT_THAT(chains_through(unwound, "generated_2"), is_only("spin generate main _start"));
  }
}

TEST_F(Live, SurvivesALargeProgramThatIsOverwrittenAndNeverUsesItsOldNames) {
  build(target("x86_64"), "live.c",
        "-pthread -O1 -Dfiber=other -o two && truncate -s 40M live two");
  const Unwound unwound = record(
      "sh -c 'cp live p; ./p plain 600; cp two p; ./p fiber 600; cp /bin/true p; ./p; cp live p; "
      "./p rbx 600'");
  // The last samples of the first two may find their files gone.
  for (const auto& [chain, count] : chains_through(unwound, "spin", "p")) {
    EXPECT_THAT(chain, testing::AnyOf("spin main _start: root", "spin other: root",
                                      "spin in_rbx main _start: root"));
  }
  EXPECT_THAT(chains_through(unwound, "in_rbx", "p"), is_only("spin in_rbx main _start"));
}

TEST_F(Live, TellsApartBuildsThatDifferOnlyInNames) {
  must_run("objcopy --redefine-sym spin=whirl live two");
  const Unwound unwound = record("sh -c 'cp live p; ./p plain 300; cp two p; ./p plain 300'");
  for (const std::string name : {"spin", "whirl"})
    EXPECT_THAT(chains_through(unwound, name, "p"), is_only(name + " main _start"));
}

TEST_F(Live, SaysWhyASetuidProgramHasNoSamples) {
  if (run("chown 65534 live && chmod u+s live && ! findmnt -T . | grep -q nosuid").exit != 0)
    GTEST_SKIP() << "a setuid file needs CAP_CHOWN, and a file system that allows it";
  EXPECT_THAT(record("./live plain 50").messages,
              HasSubstr("live was not sampled, nor what it started"));
}

TEST_F(Live, AHandlerIsNeverShownAsTheCalleeOfWhatThrewToIt) {
  write_file("throw.cpp", R"(
    #include <ctime>
    [[gnu::noinline]] void thrower() { throw 1; }
    [[gnu::noinline]] void catcher() { char room[64]; asm("" : : "r"(room)); try { thrower(); } catch (int) {} }
    int main() { while (std::clock() < CLOCKS_PER_SEC) for (int i = 0; i < 1000; ++i) catcher(); })");
  must_run("g++ -O1 throw.cpp -o throw");
  const Unwound unwound = stacks_from("unspool record --format json -F 10000 -- ./throw");
  for (const SeenStack& stack : unwound.stacks) {
    if (stack.end != "root" || !stack.has(&SeenFrame::function, "catcher()")) continue;
    ASSERT_THAT(stack.chain_in("throw"),
                testing::MatchesRegex("(.*@plt )?(thrower.. )?catcher.. main _start"));
  }
}

}  // namespace
}  // namespace unspool::test
