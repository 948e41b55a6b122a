// Recordings that perf made, with `perf script` as the oracle, and ones made under qemu-user.
#include <set>

#include "base/text.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// 99.5%. A short recording is allowed two, as the kernel copies nothing of a page not yet touched.
void expect_nearly_all(size_t part, size_t whole) {
  EXPECT_LE(whole - part, std::max<size_t>(whole / 200, 2)) << "of " << whole;
}

class Recording : public WithPerf {
 protected:
  static void expect_whole_stacks_of_busy(const Unwound& unwound) {
    EXPECT_GT(unwound.stacks.size(), 30);
    expect_nearly_all(unwound.count_at_root(), unwound.stacks.size());
    EXPECT_TRUE(std::ranges::is_sorted(unwound.stacks, {}, &SeenStack::time));
    EXPECT_GT(unwound.count([](auto& stack) {
      return stack.chain_in("busy").ends_with("use_libc on_signal <signal> work main _start");
    }),
              0);
  }

  // perf prints offsets in files, and one less than a return address.
  static void expect_agreement_with_perf(const std::string& name) {
    const Unwound ours = unwind("perf.data");
    const std::string script =
        must_run("HOME=$PWD perf script --no-inline --max-stack 4096 -F tid,ip,sym");
    size_t index = 0;
    size_t their_roots = 0;
    size_t agreed = 0;
    for (const llvm::StringRef sample : llvm::split(llvm::StringRef(script).rtrim(), "\n\n")) {
      const SeenStack& stack = ours.stacks.at(index++);
      if (!sample.rtrim().ends_with(" _start") && !sample.rtrim().ends_with(" _dl_start_user"))
        continue;
      std::vector<uint64_t> theirs;
      for (const llvm::StringRef line : llvm::split(sample.trim().split('\n').second, '\n'))
        theirs.push_back(parse_hex(llvm::getToken(line).first).value());
      ++their_roots;
      agreed +=
          std::ranges::equal(theirs, stack.frames, [](uint64_t offset, const SeenFrame& frame) {
            return (frame.address.value_or(0) - offset) % 4096 <= 1;
          });
    }
    const size_t our_roots = ours.count_at_root();
    fmt::print("figure: {}: of {} samples, {} reach the root; perf has {}, and {} of those agree\n",
               name, ours.stacks.size(), our_roots, their_roots, agreed);
    EXPECT_EQ(index, ours.stacks.size());
    EXPECT_GT(their_roots, 50);
    EXPECT_GE(our_roots, their_roots);
    expect_nearly_all(agreed, their_roots);
  }
};

TEST_F(Recording, OfClangAgreesWithPerf) {
  write_file(
      "work.cpp",
      "#include <map>\n#include <string>\nstd::map<int, std::string> f() { return {{1, \"\"}}; }");
  record("--call-graph dwarf,65528 -F 1000 clang++ -O2 -c work.cpp");
  expect_agreement_with_perf("clang");
}

TEST_F(Recording, OfPythonAgreesWithPerf) {
  write_file("work.py", R"(
import decimal, json, re, time, zlib
while time.process_time() < 1:
    text = json.dumps([{"n": n, "root": str(decimal.Decimal(n).sqrt())} for n in range(500)])
    sorted(re.findall(r"\d+", text), key=lambda digits: zlib.compress(digits.encode())))");
  record("/usr/bin/python3 work.py");
  expect_agreement_with_perf("python3");
}

TEST_F(Recording, OfA32BitProgramReachesTheRootThroughLibcTheVdsoAndSignals) {
  build(target("i386"), "busy.c", "-o busy");
  record("./busy 1000");
  const Unwound unwound = unwind("perf.data");
  expect_whole_stacks_of_busy(unwound);
  fmt::print("figure: i386: {}", unwound.messages);
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.chain_in("busy").starts_with("compare use_libc ");
  }),
            0);
  EXPECT_EQ(unwound.count([](auto& stack) { return stack.arch != "i386"; }), 0);
  EXPECT_EQ(
      unwound.count([](auto& stack) { return stack.has(&SeenFrame::method, "frame-pointer"); }), 0);
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.chain_in("busy").starts_with("use_vdso") && stack.frames[0].module == "[vdso]";
  }),
            0);
}

TEST_F(Recording, FollowsForkAndExecBetweenWordSizes) {
  build(target("i386"), "busy.c", "-o narrow");
  build(target("x86_64"), "busy.c", "-no-pie -fuse-ld=gold -o busy");
  record(
      "sh -c './narrow 100 & (i=0; while [ $i -lt 9999 ]; do i=$((i+1)); done; exec ./busy 100); "
      "wait'");
  const Unwound unwound = unwind("perf.data");
  expect_whole_stacks_of_busy(unwound);
  for (const auto& [program, arch] : {std::pair("narrow", "i386"), {"busy", "x86_64"}}) {
    EXPECT_GT(unwound.count([&](auto& stack) {
      return stack.arch == arch && stack.chain_in(program).ends_with("main _start");
    }),
              20);
  }
}

TEST_F(Recording, MayBeCompressedPipedOrOfSeveralEvents) {
  build(target("x86_64"), "busy.c", "-o busy");
  for (const char* options : {"-z", "-o - >perf.data", "-z -o - >perf.data", "--buildid-mmap",
                              "-e task-clock/period=700000/u -d --sample-cpu -W --intr-regs",
                              "-e '{task-clock,page-faults}:Su' --running-time -s"}) {
    SCOPED_TRACE(options);
    record(fmt::format("{} ./busy 100", options));
    const Unwound unwound = unwind("perf.data");
    expect_whole_stacks_of_busy(unwound);
    if (!std::string_view(options).contains("-o -")) continue;
    EXPECT_EQ(stacks_from("cat perf.data | unspool unwind - --format json").stacks.size(),
              unwound.stacks.size());
  }
}

TEST_F(Recording, AnEventWithoutStacksGivesOneFrame) {
  build(target("x86_64"), "busy.c", "-o busy");
  must_run(fmt::format(
      "{} -e cpu-clock/call-graph=no/u -e task-clock/call-graph=dwarf/u ./busy 100", kPerf));
  const Unwound unwound = unwind("perf.data");
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.end == "no-user-state" && stack.frames.size() == 1;
  }),
            20);
  EXPECT_GT(unwound.count([](auto& stack) { return stack.end == "root"; }), 20);
  EXPECT_EQ(std::to_string(unwound.stacks.size()) + "\n",
            must_run("perf script -G -F tid | wc -l"));
}

TEST_F(Recording, CutShortGivesWhatItHas) {
  build(target("x86_64"), "busy.c", "-o busy");
  record("./busy 200");
  // perf writes the size of the data last, so one that is killed leaves zero there.
  for (const char* cut : {"head -c 3000001 perf.data >cut",
                          "dd if=/dev/zero of=cut bs=8 seek=6 count=1 conv=notrunc"}) {
    must_run(cut);
    const Unwound unwound = unwind("cut");
    expect_whole_stacks_of_busy(unwound);
    EXPECT_THAT(unwound.messages, HasSubstr("cut short"));
  }
}

TEST_F(Recording, ARebuiltProgramComesFromPerfsCacheOrIsRefused) {
  build(target("x86_64"), "busy.c", "-o first && cp first busy");
  record("./busy 100");
  build(target("x86_64"), "busy.c", "-O0 -o busy");
  expect_whole_stacks_of_busy(unwind("perf.data"));

  must_run("rm -r .debug");
  const Unwound refused = unwind("perf.data");
  EXPECT_THAT(refused.messages, HasSubstr("busy: its build id is"));
  EXPECT_EQ(refused.count([](auto& stack) { return stack.has(&SeenFrame::function, "use_libc"); }),
            0);

  expect_whole_stacks_of_busy(unwind("perf.data --exe first"));
  must_run("mkdir -p root$PWD && ln -s /first root$PWD/busy && cp first root");
  expect_whole_stacks_of_busy(unwind("perf.data --sysroot root"));
}

TEST_F(Recording, WrongAndMissingRowsAreRepairedOrElseBlamed) {
  build(target("x86_64"), "wrong_rows.c", "-o wrong");
  record("./wrong");
  const Unwound repaired = unwind("perf.data --store store");
  expect_nearly_all(repaired.count_at_root(), repaired.stacks.size());
  for (const std::string function : {"forgets_push", "has_no_rows"}) {
    EXPECT_GT(repaired.count([&](auto& stack) {
      return stack.chain_in("wrong") == function + " main _start" &&
             stack.frames[0].method == "repaired";
    }),
              20);
  }
  const std::string plain = must_run("unspool unwind perf.data");
  EXPECT_EQ(must_run("unspool unwind perf.data --store store"), plain);
  EXPECT_EQ(must_run("unspool unwind perf.data -j1"), plain);

  const Unwound faithful = unwind("perf.data --no-repair");
  EXPECT_LT(faithful.share_at_root(), 0.1);
  EXPECT_THAT(faithful.messages, HasSubstr("no-module: forgets_push"));
  EXPECT_THAT(faithful.messages, HasSubstr("no-rule: has_no_rows"));
}

TEST_F(Recording, OfGoEndsAtTheRootOrAtASwitchOfStacks) {
  write_file("main.go",
             "package main\nimport \"time\"\n"
             "func main() { for start := time.Now(); time.Since(start) < 3e8; {} }");
  must_run("GOCACHE=" UNSPOOL_BUILD_DIR "/go-cache go build -o program main.go");
  record("./program");
  const Unwound unwound = unwind("perf.data");
  EXPECT_GT(unwound.count([](auto& stack) { return stack.end == "root"; }), 0);
  EXPECT_GT(unwound.count([](auto& stack) { return stack.end == "stack-truncated"; }), 0);
  EXPECT_THAT(unwound.messages, HasSubstr("on another stack"));
  EXPECT_EQ(unwound.count([](auto& stack) {
    return stack.end == "no-module" || stack.end == "corrupt-stack";
  }),
            0)
      << unwound.messages;
}

TEST_F(Recording, AShortCopyOfTheStackIsCalledThat) {
  build(target("x86_64"), "deep.c", "-o deep");
  record("./deep 100");
  EXPECT_THAT(unwind("perf.data").messages,
              testing::ContainsRegex("% stack-truncated .*dwarf,65528"));
  record("--call-graph dwarf,65528 ./deep 100");
  EXPECT_THAT(unwind("perf.data").messages, HasSubstr("deeper than perf can copy"));
}

TEST_F(Recording, FoldsEverySample) {
  build(target("x86_64"), "busy.c", "-o busy");
  must_run(R"(llvm-objcopy --redefine-sym 'use_libc=<b a="1">;&' busy)");
  record("./busy 200");
  const std::string folded =
      must_run("unspool unwind perf.data --format folded --flamegraph graph.svg");
  size_t samples = 0;
  std::set<llvm::StringRef> chains;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(folded).rtrim(), '\n')) {
    EXPECT_TRUE(chains.insert(line.rsplit(' ').first).second) << line.str();
    samples += std::stoul(line.rsplit(' ').second.str());
  }
  EXPECT_EQ(samples, unwind("perf.data").stacks.size());
  EXPECT_THAT(folded, HasSubstr(R"(;main;work;<b a="1">:&;)"));
}

class Snapshots : public OnTarget {};

TEST_P(Snapshots, TakenUnderQemuReachTheRoot) {
  const Target& target = GetParam();
  const std::string signing = target.name == "aarch64" ? "-mbranch-protection=standard" : "";
  build(target, "busy.c snapshots.c", "-o busy " + signing);
  must_run(fmt::format("{} -L {} ./busy 800 >perf.data", target.qemu, sysroot_of(target)));
  const Unwound unwound = unwind("perf.data --sysroot " + sysroot_of(target));
  fmt::print("figure: {}: {}", target.name, unwound.messages);
  EXPECT_GT(unwound.stacks.size(), 100);
  EXPECT_GE(unwound.share_at_root(), 0.97);
  // The innermost frames may be a PLT stub, or the compiler's division.
  const auto chain = testing::MatchesRegex(
      "([a-z_0-9]*@plt )?(__[a-z0-9_]*div[a-z0-9]* )*"
      "((compare )?use_libc |use_vdso )?(on_signal )?(<signal> )?(work )?main _start");
  for (const SeenStack& stack : unwound.stacks) {
    EXPECT_EQ(stack.arch, target.name);
    // The timer also runs just before and after main.
    if (&stack - unwound.stacks.data() < 20 || &unwound.stacks.back() - &stack < 20 ||
        stack.end != "root" || stack.has(&SeenFrame::method, "frame-pointer"))
      continue;
    EXPECT_THAT(stack.chain_in("busy"), chain);
  }
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.chain_in("busy").contains("on_signal <signal> work");
  }),
            10);
}

INSTANTIATE_TEST_SUITE_P(Foreign, Snapshots,
                         testing::Values(target("aarch64"), target("arm"), target("riscv64")),
                         target_name);

}  // namespace
}  // namespace unspool::test
