// No frame is invented, and no stack is said to be whole that is not.
#include <linux/perf_event.h>

#include "base/text.h"
#include "formats/process/perf_event.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::Not;

SeenStack first_stack(const std::string& arguments = "") {
  return unwind("core " + arguments).stacks.at(0);
}

class Fiber : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Fiber, testing::ValuesIn(targets().begin(), targets().end() - 1),
                         target_name);

TEST_P(Fiber, EndsAtTheRootWithTheFunctionThatItBeganIn) {
  write_file("fiber.c", R"(
    #include <ucontext.h>
    static char stack[65536];
    int* volatile nowhere;
    __attribute__((noinline)) void crash(void) { *nowhere = 0; }
    void fiber(void) { crash(); *nowhere = 1; }
    int main(void) {
      ucontext_t context;
      getcontext(&context);
      context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
      makecontext(&context, fiber, 0);
      setcontext(&context);
    })");
  must_run(GetParam().gnu + "gcc -O1 -static -funwind-tables fiber.c -o fiber");
  crash_under_qemu(GetParam(), "./fiber");
  // A newer glibc for aarch64 really calls the fiber's function.
  EXPECT_THAT(first_stack().chain_in("fiber"),
              testing::MatchesRegex(GetParam().name == "aarch64" ? "crash fiber( __startcontext)?"
                                                                 : "crash fiber"));
  EXPECT_EQ(first_stack().end, "root");
}

TEST(NewThread, HasNoCallerWhileItIsStillInClone) {
  write_file("child.c", R"(
    #define _GNU_SOURCE
    #include <pthread.h>
    #include <sched.h>
    static char stack[65536];
    int child(void* unused) { return 0; }
    int main(int count, char** arguments) {
      pthread_t thread;
      if (count > 1) pthread_create(&thread, 0, (void*)child, 0);
      else clone(child, stack + 60000, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, 0);
      for (;;) continue;
    })");
  must_run("gcc -O1 child.c -o child");
  for (const char* argument : {"", "pthread"}) {
    // It stops the new thread at its second instruction.
    must_run(fmt::format(R"(gdb -nx -batch -iex 'set libthread-db-search-path /none' \
        -ex 'catch syscall clone clone3' -ex 'run {}' -ex delete -ex 'x/2i $pc' \
        -ex 'break *$_ if $rax == 0' -ex continue -ex 'gcore core' ./child)",
                         argument));
    const Unwound unwound = unwind("core");
    ASSERT_EQ(unwound.stacks.size(), 2);
    for (const SeenStack& stack : unwound.stacks) {
      EXPECT_EQ(stack.end, "root");
      EXPECT_EQ(stack.chain_in("child"), stack.tid == stack.pid ? "main _start" : "");
      EXPECT_EQ(stack.frames.size() == 1, stack.tid != stack.pid);
    }
  }
}

TEST(SmashedStack, GetsNoFrameAndIsNotBlamedOnRows) {
  write_file("smash.c", R"(
    #include <stdio.h>
    #include <string.h>
    int* volatile nowhere;
    __attribute__((noinline)) void crash(void) { *nowhere = 0; }
    __attribute__((noinline)) void smash(int size) { char room[16]; memset(room, 'A', size); crash(); puts(room); }
    int main(int count) { smash(count * 64); })");
  must_run("gcc -w -O1 -fno-stack-protector smash.c -o smash");
  crash_under_gdb("./smash");
  const Unwound unwound = unwind("core");
  const SeenStack& stack = unwound.stacks.at(0);
  EXPECT_EQ(stack.frames.size(), 2);
  EXPECT_EQ(stack.end, "corrupt-stack");
  EXPECT_EQ(text_at(stack.json, "false_return_address"), "0x4141414141414141");
  EXPECT_THAT(unwound.messages,
              testing::AllOf(HasSubstr("overwritten"), Not(HasSubstr("unspool check"))));
}

TEST(WrongRow, ThatLeadsToACallOfItsOwnFunctionIsRepairedToo) {
  // The row skips every other level of the recursion, and so always finds a call of `down`.
  write_file("down.s", R"(
    down: .cfi_startproc
      push %rbx; .cfi_def_cfa_offset 32
      dec %edi; jnz 1f; ud2
    1: call down; pop %rbx; .cfi_def_cfa_offset 8; ret
    .cfi_endproc
    .globl main; .type main, @function
    main: .cfi_startproc
      push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
      mov $4, %edi; call down; pop %rbx; .cfi_def_cfa_offset 8; ret
    .cfi_endproc
  )");
  must_run("gcc -z noexecstack down.s -o down");
  crash_under_gdb("./down");
  EXPECT_EQ(first_stack("--no-repair").chain_in("down"), "down down main _start");
  EXPECT_EQ(first_stack().chain_in("down"), "down down down down main _start");
}

TEST(DamagedEhFrame, CostsNeitherNamesNorFrames) {
  build(target("x86_64"), "crash.c", "-o crash");
  crash_under_gdb("./crash");
  const std::string whole = first_stack().chain_in("crash");
  std::string bytes = read_file("crash");
  const ElfFile elf(map_file(scratch("crash")));
  constexpr size_t kVersionOfFirstCie = 8;
  bytes[elf.find_section(".eh_frame")->bytes.data() - elf.file().bytes.data() +
        kVersionOfFirstCie] = 9;
  write_file("damaged", bytes);
  const Unwound unwound = unwind("core --exe damaged");
  EXPECT_EQ(unwound.stacks.at(0).chain_in("crash"), whole);
  EXPECT_THAT(unwound.messages, HasSubstr("corrupt CIE"));
}

class GoCore : public testing::TestWithParam<std::tuple<const char*, const char*, const char*>> {};

// The argument, where gdb stops the program, and its stack there.
INSTANTIATE_TEST_SUITE_P(
    All, GoCore,
    testing::Values(
        std::tuple("cgo", "", "_cgo.* runtime.asmcgocall.* runtime.cgocall .*"),
        std::tuple("clock",
                   "-ex 'break time.now' -ex continue -ex 'break __vdso_clock_gettime thread 1'",
                   "time.now .*"),
        std::tuple("allocate", "-ex 'break runtime.(*mheap).allocSpan thread 1'",
                   ".* runtime.systemstack.* "),
        std::tuple("nil", "-ex 'handle SIGSEGV nostop pass' -ex 'break runtime.sighandler'",
                   ".* runtime.sigtramp.* <signal> ")),
    [](const auto& each) { return std::get<0>(each.param); });

TEST_P(GoCore, CrossesToTheGoroutineWithOrWithoutSymbols) {
  const auto [way, stops, inner] = GetParam();
  must_run("GOCACHE=" UNSPOOL_BUILD_DIR "/go-cache go build -o program " +
           source_path("corpus/stacks/switches.go"));
  must_run(
      fmt::format("GOMAXPROCS=1 gdb -nx -batch -ex 'handle SIGURG nostop nopass' -ex 'break "
                  "main.inner' -ex 'run {}' {} "
                  "-ex continue -ex 'gcore core' ./program; strip program -o stripped",
                  way, stops));
  const SeenStack named = first_stack();
  EXPECT_THAT(named.chain_in("program"),
              testing::ContainsRegex(fmt::format(
                  "{}main.inner main.outer main.main runtime.main runtime.goexit", inner)));
  EXPECT_EQ(named.end, "root");
  const SeenStack stripped = first_stack("--exe stripped");
  EXPECT_TRUE(std::ranges::equal(named.frames, stripped.frames, {}, &SeenFrame::address,
                                 &SeenFrame::address));
  const auto outer = std::ranges::find(stripped.frames, "main.outer", &SeenFrame::function);
  ASSERT_NE(outer, stripped.frames.end());
  EXPECT_THAT(outer->source, testing::ElementsAre(testing::EndsWith("switches.go:30")));
}

class TrueFrames : public WithPerf {
 protected:
  // Makes a recording look like one of precise samples. Each sample at `after` is moved back to
  // `retired`, and keeps its registers and its stack. Returns how many there were.
  static size_t retire(std::string& recording, Address retired, Address after) {
    constexpr size_t kDataExtent = 40;
    const auto [offset, size] =
        ByteReader(bytes_of(recording), kDataExtent).read<std::array<uint64_t, 2>>();
    const auto word = [](const uint64_t& value) {
      return std::string(as_text(bytes_of(std::span(&value, 1))));
    };
    size_t count = 0;
    for (size_t at = offset; at < offset + size;) {
      auto header = ByteReader(bytes_of(recording), at).read<perf_event_header>();
      const size_t pc = at + sizeof header;
      if (header.type == PERF_RECORD_SAMPLE && recording.compare(pc, 8, word(after)) == 0) {
        header.misc |= PERF_RECORD_MISC_EXACT_IP;
        std::memcpy(&recording[at], &header, sizeof header);
        recording.replace(pc, 8, word(retired));
        recording.replace(recording.find(word(after), pc), 8, word(retired));
        ++count;
      }
      at += header.size;
    }
    return count;
  }
};

TEST_F(TrueFrames, OfAPreciseSampleAreThoseOfTheInstructionThatRetired) {
  write_file("precise.s", R"(
    .type leaf, @function
    leaf: .cfi_startproc
      pause; pause
    pushing: push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
    pushed: pause; pause
      pop %rbx; .cfi_def_cfa_offset 8
    returning: ret
    .cfi_endproc; .size leaf, .-leaf
    .globl main; .type main, @function
    main: .cfi_startproc
      push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
      mov $1000000, %ebx
    calling: call leaf
    returned: pause; pause; dec %ebx; jnz calling
      xor %eax, %eax; pop %rbx; .cfi_def_cfa_offset 8; ret
    .cfi_endproc; .size main, .-main
  )");
  must_run("gcc -no-pie -z noexecstack precise.s -o precise");
  record("--call-graph dwarf,1024 -F 10000 ./precise");
  const Binary binary(map_file(scratch("precise")));
  // Samples fall after the slow instruction, where the frame is still the same.
  constexpr unsigned kPauseSize = 2;
  for (const auto& [retired, after, chain, end] :
       {std::tuple("calling", "leaf", "main _start", "root"),
        {"pushing", "pushed", "leaf main _start", "root"},
        {"returning", "returned", "leaf", "stack-truncated"}}) {
    std::string recording = read_file("perf.data");
    const Address address = address_of(binary, retired);
    const size_t moved = retire(recording, address, address_of(binary, after) + kPauseSize);
    write_file("moved", recording);
    EXPECT_GT(moved, 5);
    EXPECT_GE(unwind("moved").count([&](auto& stack) {
      return stack.frames.at(0).address == address && stack.chain_in("precise") == chain &&
             stack.end == end;
    }),
              moved)
        << retired;
  }
}

TEST_F(TrueFrames, DuringAThrowAreAllOnTheStack) {
  write_file("throw.cpp", R"(
    #include <ctime>
    [[gnu::noinline]] void thrower() { throw 1; }
    [[gnu::noinline]] void catcher() { try { thrower(); } catch (int) {} }
    int main() { while (std::clock() < CLOCKS_PER_SEC / 2) for (int i = 0; i < 1000; ++i) catcher(); })");
  must_run("g++ -O1 throw.cpp -o throw");
  record("--call-graph dwarf,8192 -F 10000 ./throw");
  const Unwound unwound = unwind("perf.data");
  EXPECT_EQ(unwound.count([](auto& stack) { return stack.end == "no-module"; }), 0);
  // For a few instructions, libgcc has written the handler's frame over its own.
  EXPECT_LE(unwound.count([](auto& stack) { return stack.end == "corrupt-stack"; }),
            unwound.stacks.size() / 200)
      << unwound.messages;
  for (const SeenStack& stack : unwound.stacks) {
    if (stack.end != "root" || !stack.has(&SeenFrame::function, "catcher()")) continue;
    ASSERT_THAT(stack.chain_in("throw"),
                testing::MatchesRegex("(.*@plt )?(thrower.. )?catcher.. main _start"));
  }
}

TEST_F(TrueFrames, OfARecordingWithFramePointersAreItsChainAsFarAsThatHolds) {
  build(target("x86_64"), "deep.c", "-fno-omit-frame-pointer -o deep");
  must_run(fmt::format("{} -g -e cpu-clock:u ./deep 100", kPerf));
  const Unwound chained = unwind("perf.data");
  EXPECT_GT(chained.count([](auto& stack) {
    return std::ranges::count(stack.frames, "descend", &SeenFrame::function) > 100 &&
           stack.frames[1].method == "frame-pointer" && stack.end == "stack-truncated";
  }),
            50);
  EXPECT_THAT(chained.messages, HasSubstr("--call-graph dwarf"));

  must_run(fmt::format("{} -e cpu-clock:u ./deep 100", kPerf));
  EXPECT_GT(
      unwind("perf.data").count([](auto& stack) { return stack.chain_in("deep") == "descend"; }),
      50);
}

TEST_F(TrueFrames, CrossCPythonsTrampolines) {
  build(target("x86_64"), "generated.c", "-o generated");
  record("./generated python");
  const Unwound unwound = unwind("perf.data");
  EXPECT_GT(unwound.count([](auto& stack) {
    return stack.has(&SeenFrame::function, "py::work:work.py") && stack.end == "root" &&
           stack.chain_in("generated").ends_with("first main _start");
  }),
            50)
      << unwound.messages;
}

TEST_F(TrueFrames, OfGeneratedCodeHaveTheNameThatAJitDumpGivesAtTheirTime) {
  build(target("x86_64"), "generated.c", "-fno-ipa-icf -o generated");
  record("-k mono ./generated jitdump");
  const Unwound unwound = unwind("perf.data");
  for (const std::string name : {"first", "second"}) {
    const size_t inside =
        unwound.count([&](auto& stack) { return stack.has(&SeenFrame::function, name); });
    EXPECT_GT(inside, 50);
    EXPECT_EQ(inside, unwound.count([&](auto& stack) {
      return stack.has(&SeenFrame::function, name) &&
             stack.has(&SeenFrame::function, "calls_" + name);
    }));
  }
}

TEST_F(TrueFrames, CutShortInTheEntryOfTheVdsoDoNotEndAtTheRoot) {
  write_file("calls.c", R"(
    #include <unistd.h>
    int main(void) { for (int i = 0; i < 1000000; ++i) getppid(); })");
  must_run("i686-linux-gnu-gcc -O1 -static calls.c -o calls");
  record("--call-graph dwarf,8 -F 10000 ./calls");
  const Unwound unwound = unwind("perf.data");
  const auto is_in_vdso = [](auto& stack) {
    return stack.has(&SeenFrame::function, "__kernel_vsyscall");
  };
  EXPECT_GT(unwound.count(is_in_vdso), 0);
  EXPECT_EQ(unwound.count([&](auto& stack) { return is_in_vdso(stack) && stack.end == "root"; }),
            0);
}

}  // namespace
}  // namespace unspool::test
