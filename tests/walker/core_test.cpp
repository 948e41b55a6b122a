// Cores of corpus/stacks/crash.c, from qemu-user, gdb and the kernel.
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::Each;
using testing::Field;
using testing::HasSubstr;

void expect_known_chains(const Unwound& unwound, const std::string& arch) {
  ASSERT_EQ(unwound.stacks.size(), 2) << unwound.messages;
  EXPECT_EQ(unwound.stacks[0].chain_in("crash"),
            "crash on_signal <signal> compare sort main _start");
  EXPECT_EQ(unwound.stacks[1].chain_in("crash"), "park waiter");
  EXPECT_THAT(unwound.stacks, Each(Field(&SeenStack::end, "root"))) << unwound.messages;
  EXPECT_THAT(unwound.stacks, Each(Field(&SeenStack::arch, arch)));
  EXPECT_EQ(unwound.stacks[0].pid, unwound.stacks[1].pid);
  EXPECT_NE(unwound.stacks[0].tid, unwound.stacks[1].tid);
  for (const SeenStack& stack : unwound.stacks)
    EXPECT_FALSE(stack.has(&SeenFrame::method, "frame-pointer"));
}

class QemuCore : public OnTarget {};

TEST_P(QemuCore, GivesTheKnownChainOfEachThread) {
  const Target& target = GetParam();
  const std::string signing = target.name == "aarch64" ? "-mbranch-protection=standard" : "";
  build(target, "crash.c", "-o crash " + signing);
  crash_under_qemu(target, "./crash");
  expect_known_chains(unwind("core --exe crash --sysroot " + sysroot_of(target)), target.name);
  expect_known_chains(unwind("core --sysroot " + sysroot_of(target)), target.name);
}

TEST_P(QemuCore, OfAStaticProgramWithoutTablesOrSymbolsHasTheSameFrames) {
  const Target& target = GetParam();
  build(target, "crash.c", "-static -fno-asynchronous-unwind-tables -fno-unwind-tables -o crash");
  must_run(target.gnu + "strip crash -o stripped");
  crash_under_qemu(target, "./crash");
  const Unwound named = unwind("core --exe crash");
  const Unwound stripped = unwind("core --exe stripped");
  for (size_t thread = 0; thread < 2; ++thread) {
    EXPECT_EQ(stripped.stacks.at(thread).end, "root");
    EXPECT_TRUE(std::ranges::equal(named.stacks.at(thread).frames, stripped.stacks[thread].frames,
                                   {}, &SeenFrame::address, &SeenFrame::address));
  }
  EXPECT_THAT(
      named.stacks[0].chain_in("crash"),
      testing::MatchesRegex("crash on_signal <signal> .* compare .*qsort.* sort main .* _start"));
  EXPECT_EQ(named.stacks[0].frames[0].method, "repaired");
}

// qemu-user writes no core for riscv64.
INSTANTIATE_TEST_SUITE_P(All, QemuCore, testing::ValuesIn(targets().begin(), targets().end() - 1),
                         target_name);

TEST(Core, FromGdb) {
  for (const char* arch : {"x86_64", "i386"}) {
    build(target(arch), "crash.c", "-o crash");
    crash_under_gdb("./crash");
    expect_known_chains(unwind("core"), arch);
  }
}

TEST(Core, FromTheKernel) {
  if (must_run("cat /proc/sys/kernel/core_pattern") != "core\n")
    GTEST_SKIP()
        << "the kernel sends cores elsewhere, and changing that needs root over the whole machine";
  for (const char* arch : {"x86_64", "i386"}) {
    build(target(arch), "crash.c", "-o crash");
    must_run("rm -f core* dump; ulimit -c unlimited; ./crash; mv core* dump");
    expect_known_chains(unwind("dump"), arch);

    const Unwound cut = stacks_from("truncate -s 100000 dump; unspool unwind --format json dump");
    EXPECT_THAT(cut.messages, HasSubstr("cut short"));
    EXPECT_EQ(cut.stacks.at(0).end, "stack-truncated");
  }
}

TEST(Core, OnArmReachesTheRootFromANullCallAndFromPrintfsComputedGotos) {
  build(target("arm"), "crash.c", "-o crash");
  for (const auto& [way, function] :
       {std::pair("null", "call_null"), {"printf", "print_wild_string"}}) {
    crash_under_qemu(target("arm"), fmt::format("./crash {}", way));
    const SeenStack stack = unwind("core --sysroot " + sysroot_of(target("arm"))).stacks.at(0);
    EXPECT_EQ(stack.chain_in("crash"), fmt::format("{} main _start", function));
    EXPECT_EQ(stack.end, "root");
  }
}

TEST(Core, AReturnAddressOverwrittenWithZerosIsNoRoot) {
  build(target("x86_64"), "crash.c", "-o crash");
  crash_under_gdb("./crash smash");
  const SeenStack stack = unwind("core").stacks.at(0);
  EXPECT_EQ(stack.chain_in("crash"), "crash smash");
  EXPECT_EQ(stack.end, "corrupt-stack");
}

TEST(Core, ACfaMayStayInAScratchRegisterThatNoCalleeWrites) {
  write_file("scratch.s", R"(
    helper: .cfi_startproc; ud2; ret; .cfi_endproc
    .globl main; .type main, @function
    main: .cfi_startproc
      mov %rsp, %rax; .cfi_def_cfa_register %rax
      and $-64, %rsp; call middle; mov %rax, %rsp; ret
    .cfi_endproc
    middle: .cfi_startproc; test %edi, %edi; jz 1f; call helper; 1: ret; .cfi_endproc
  )");
  must_run("gcc -z noexecstack scratch.s -o scratch");
  crash_under_gdb("./scratch");
  const SeenStack stack = unwind("core").stacks.at(0);
  EXPECT_EQ(stack.chain_in("scratch"), "helper middle main _start");
  EXPECT_EQ(stack.end, "root");
}

TEST(Core, WrongRowsThatGiveARealReturnAddressAreRepairedToo) {
  // The first takes its caller's frame for its own. The second hides that it changes the pointer.
  for (const char* inner : {".cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16; ud2",
                            "push %rbp; .cfi_adjust_cfa_offset 8; mov %rsp, %rbp; ud2; pop %rbp; "
                            ".cfi_adjust_cfa_offset -8"}) {
    write_file("wrong.s", fmt::format(R"(
      inner: .cfi_startproc; test %edi, %edi; jz 1f; .cfi_remember_state; {}; .cfi_restore_state; 1: ret; .cfi_endproc
      .globl main; .type main, @function
      main: .cfi_startproc
        push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16
        mov %rsp, %rbp; .cfi_def_cfa_register %rbp
        call inner; pop %rbp; .cfi_def_cfa %rsp, 8; ret
      .cfi_endproc
    )",
                                      inner));
    must_run("gcc -z noexecstack wrong.s -o wrong");
    crash_under_gdb("./wrong");
    EXPECT_NE(unwind("core --no-repair").stacks.at(0).chain_in("wrong"), "inner main _start");
    EXPECT_EQ(unwind("core").stacks.at(0).chain_in("wrong"), "inner main _start") << inner;
  }
}

TEST(Core, AnotherBuildIsRefusedUntilTheRightOneIsGiven) {
  build(target("x86_64"), "crash.c", "-o crash");
  crash_under_gdb("./crash");
  must_run("mv crash original");
  build(target("x86_64"), "crash.c", "-O0 -o crash");
  const Unwound refused = unwind("core");
  EXPECT_THAT(refused.messages, HasSubstr("crash: its build id is"));
  EXPECT_EQ(refused.stacks.at(0).end, "no-module");
  EXPECT_EQ(refused.stacks[0].frames.at(0).function, "");
  expect_known_chains(unwind("core --exe original"), "x86_64");
}

TEST(Core, FramePointersServeOnlyWhereThereIsNoTable) {
  for (const char* arch : {"x86_64", "aarch64"}) {
    write_file("chain.c", R"(
      void abort(void);
      void inner(void) { volatile char room[40]; room[0] = 0; abort(); }
      void outer(void) { volatile char room[40]; inner(); room[0] = 0; })");
    write_file(
        "main.c",
        "void outer(void); int main(void) { volatile char room[72]; outer(); room[0] = 0; }");
    must_run(
        fmt::format("{0}gcc -w -c -fno-asynchronous-unwind-tables -fno-unwind-tables chain.c && "
                    "{0}gcc -w -static main.c chain.o -o chain",
                    target(arch).gnu));
    crash_under_qemu(target(arch), "./chain");
    const SeenStack stack = unwind("core --no-repair").stacks.at(0);
    EXPECT_THAT(stack.chain_in("chain"), testing::MatchesRegex(".* inner outer main .* _start"));
    EXPECT_EQ(stack.end, "root");
    for (const SeenFrame& frame : stack.frames)
      EXPECT_EQ(frame.method == "frame-pointer",
                frame.function == "inner" || frame.function == "outer");
  }
}

TEST(Core, OfAStackOverflowIsWhole) {
  write_file("overflow.c",
             "int down(int n) { return down(n + 1) + 1; } int main(void) { return down(0); }");
  must_run("gcc -static overflow.c -o overflow");
  crash_under_qemu(target("x86_64"), "./overflow");
  EXPECT_THAT(must_run("unspool unwind core"),
              testing::ContainsRegex("and 3.,... more frames like it\n.* main .*end: root"));
}

TEST(Core, MayBeCompressedOrOnStandardInput) {
  build(target("x86_64"), "crash.c", "-o crash");
  crash_under_gdb("./crash");
  const std::string plain = must_run("unspool unwind core");
  EXPECT_THAT(plain, HasSubstr("took SIGSEGV at address 0x0"));
  for (const char* command : {"zstd -q core && unspool unwind core.zst",
                              "lz4 -q core core.lz4 && unspool unwind core.lz4",
                              "xz -0 <core | unspool unwind -", "unspool unwind - <core"})
    EXPECT_EQ(must_run(command), plain) << command;
  EXPECT_THAT(run("head -c 5000 core.zst >cut; unspool unwind cut").err,
              HasSubstr("cut: cannot decompress it"));
}

TEST(Core, FindsItsFilesBesideItOrWhereTheUserSays) {
  write_file("library.c", "int fault(int* pointer) { return *pointer; }");
  write_file("main.c", "int fault(int*); int main(void) { return fault(0) + 1; }");
  must_run(
      "mkdir old && gcc -shared library.c -o $PWD/old/libfault.so && gcc main.c "
      "$PWD/old/libfault.so -o old/program");
  crash_under_gdb("old/program");
  for (const char* command :
       {"mv old new; unspool unwind core --exe new/libfault.so --exe new/program",
        "mv core new; unspool unwind new/core"})
    EXPECT_THAT(must_run(command), testing::ContainsRegex("fault .*\n.* main .*end: root"))
        << command;
}

TEST(Core, OtherFilesAreNamedForWhatTheyAre) {
  write_file("text", "hello");
  must_run("mkdir folder && cp text folder/data");
  for (const auto& [arguments, message] :
       {std::pair("text", "text: not a perf recording or an ELF core"),
        {"/bin/sh", "not a core"},
        {"- <text", "not a perf recording"},
        {"text --sysroot none", "none: no such directory"},
        {"text --flamegraph text", "it is an input"},
        {"folder --flamegraph folder/data", "it is an input"}}) {
    const Ran ran = run(fmt::format("unspool unwind {}", arguments));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace unspool::test
