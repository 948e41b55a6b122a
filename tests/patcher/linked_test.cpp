// Programs and libraries that have been patched, as other people's unwinders and tools see them.
#include "tests/patcher/patching.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const Target& native() { return target("x86_64"); }

struct Kind {
  std::string name;
  std::string flags;  // "-shared" puts hops.o in a library

  friend std::ostream& operator<<(std::ostream& out, const Kind& kind) { return out << kind.name; }
};

// Links `program`, and returns the file that has hops.o.
std::string link(const Target& target, const std::string& flags) {
  if (!flags.contains("-shared")) {
    must_run(fmt::format("{}g++ {} crossing.o hops.o -o program", target.gnu, flags));
    return "program";
  }
  must_run(fmt::format("{0}gcc {1} hops.o -o libhops.so && {0}g++ crossing.o -L. -lhops -o program",
                       target.gnu, flags));
  return "libhops.so";
}

std::string build(const std::string& flags = "") {
  compile_crossing(native());
  return link(native(), flags);
}

std::vector<Kind> kinds() {
  std::vector<Kind> all;
  for (const std::string linker : {"bfd", "gold", "lld", "mold"}) {
    const std::string flag = "-fuse-ld=" + linker;
    all.insert(all.end(), {{linker + "_library", flag + " -shared"},
                           {linker + "_pie", flag + " -pie"},
                           {linker + "_fixed", flag + " -no-pie"},
                           {linker + "_static", flag + " -static"}});
  }
  all.push_back({"static_pie", "-static-pie"});
  return all;
}

class Linked : public testing::TestWithParam<Kind> {};
INSTANTIATE_TEST_SUITE_P(All, Linked, testing::ValuesIn(kinds()),
                         [](const auto& each) { return each.param.name; });

TEST_P(Linked, AThrowAndBacktraceCrossItAndStillDoOnceItIsStripped) {
  const std::string file = build(GetParam().flags);
  EXPECT_FALSE(crosses(native(), "program", "throw"));
  EXPECT_FALSE(crosses(native(), "program", "backtrace"));
  const std::string facts = fmt::format(
      "nm {0}; readelf -n -x .text -x .data -x .rodata {0} 2>&1; eu-elflint --gnu-ld {0} | "
      "sed s/.old.eh_/.eh_/",
      file);
  const std::string before = must_run(facts);

  const llvm::json::Object result = patch_in_place(file);
  EXPECT_GE(number_at(result, "repaired_functions"), 1);
  EXPECT_GE(number_at(result, "added_functions"), 1);
  EXPECT_EQ(must_run(facts), before);
  must_run(fmt::format("cp {0} once && unspool patch --in-place {0} && cmp once {0}", file));
  for (const std::string tool : {"true", "strip", "objcopy", "llvm-objcopy", "eu-strip"}) {
    // It refuses GNU ld's static programs, patched or not.
    if (tool == "llvm-objcopy" && GetParam().name == "bfd_static") continue;
    EXPECT_EQ(must_run(fmt::format("cp once {1} && {0} {1} 2>&1", tool, file)), "");
    EXPECT_TRUE(crosses(native(), "program", "throw")) << tool;
    EXPECT_TRUE(crosses(native(), "program", "backtrace")) << tool;
  }
}

class Debugged : public testing::TestWithParam<Kind> {};
INSTANTIATE_TEST_SUITE_P(All, Debugged,
                         testing::Values(Kind{"library", "-shared"}, Kind{"pie", "-pie"},
                                         Kind{"fixed", "-no-pie"}, Kind{"static", "-static"}),
                         [](const auto& each) { return each.param.name; });

TEST_P(Debugged, GdbLldbAndEuStackCrossIt) {
  const std::string file = build(GetParam().flags);
  EXPECT_THAT(gdb_backtrace(native(), "program"), Not(is_whole_stack()));
  patch_in_place(file);
  EXPECT_THAT(gdb_backtrace(native(), "program"), is_whole_stack());
  must_run("LD_LIBRARY_PATH=$PWD gdb -nx -batch -ex 'run trap' -ex 'gcore core' ./program");
  EXPECT_THAT(run("lldb-19 -x -b program -c core -o bt").out, is_whole_stack());
  EXPECT_THAT(run(R"(LD_LIBRARY_PATH=$PWD ./program stop & pid=$!
    for _ in $(seq 500); do grep -q stopped /proc/$pid/status && break; sleep 0.1; done
    eu-stack -p $pid; kill -KILL $pid)")
                  .out,
              is_whole_stack());
  EXPECT_THAT(must_run("unspool unwind --no-repair core"), is_whole_stack());
}

TEST_P(Debugged, LibunwindCrossesIt) {
  compile_crossing(native(), "-DWITH_LIBUNWIND");
  const bool is_static = GetParam().name == "static";
  const std::string file = GetParam().name == "library" ? "libhops.so" : "program";
  must_run(fmt::format(
      "gcc -shared hops.o -o libhops.so && g++ crossing.o {} -lunwind {} -o program",
      file == "program" ? "hops.o " + GetParam().flags : "-L. -lhops",
      is_static ? "-llzma -Wl,-z,muldefs,-u,pthread_key_create,-u,pthread_setspecific" : ""));
  EXPECT_FALSE(crosses(native(), "program", "backtrace"));
  patch_in_place(file);
  EXPECT_TRUE(crosses(native(), "program", "backtrace"));
}

class Foreign : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Foreign, testing::ValuesIn(targets().begin() + 1, targets().end()),
                         target_name);

TEST_P(Foreign, AThrowAndGdbCrossItUnderQemu) {
  const Target& target = GetParam();
  compile_crossing(target);
  for (const std::string flags : {"-shared", "-pie", "-static"}) {
    SCOPED_TRACE(flags);
    const std::string file = link(target, flags);
    EXPECT_FALSE(crosses(target, "program", "throw"));
    if (flags == "-pie") {
      EXPECT_THAT(gdb_backtrace(target, "program"), Not(is_whole_stack()));
    }
    patch_in_place(file);
    // Under qemu-i386, gdb finds no library of any program.
    if (flags != "-shared" || target.name != "i386") {
      EXPECT_THAT(gdb_backtrace(target, "program"), is_whole_stack());
    }
    if (target.arch().throws_by_exidx) continue;
    EXPECT_TRUE(crosses(target, "program", "throw"));
    must_run(target.gnu + "strip " + file);
    EXPECT_TRUE(crosses(target, "program", "throw"));
  }
}

TEST(Patch, AFunctionThatIsRepairedKeepsItsHandlersAndArgumentSizes) {
  for (const Target& each : {native(), target("i386"), target("aarch64"), target("riscv64")}) {
    SCOPED_TRACE(each.name);
    must_run(fmt::format(R"({0}g++ -O2 -fPIC -S {1}/crossing.cpp -o - |
        sed '/cfi_def_cfa_offset/d; /cfi_offset/d' >crossing.s &&
        {0}g++ crossing.s {1}/hops.S -o program)",
                         each.gnu, source_path("corpus/patch")));
    EXPECT_GE(number_at(patch_in_place("program"), "repaired_functions"), 4);
    EXPECT_EQ(number_at(summary_of("program"), "wrong"), 0);
    EXPECT_TRUE(crosses(each, "program", "throw"));
  }
}

TEST(Patch, RulesThatItDoesNotUnderstandAreKept) {
  // The rule for xmm6 is an expression that no row can hold. The second push has no directive.
  const std::string library = assemble(native(), R"(.globl f; .type f,@function
    f: .cfi_startproc
      push %rbx
      .cfi_def_cfa_offset 16; .cfi_offset %rbx,-16
      .cfi_escape 0x10, 23, 3, 0x77, 0, 0x1f
      push %rax
      pop %rax
      pop %rbx
      .cfi_def_cfa_offset 8
      ret
      .cfi_endproc)");
  patch_in_place(library);
  EXPECT_THAT(must_run("readelf -wf " + library + " | sed -n '/FDE/,$p'"),
              testing::AllOf(HasSubstr("r23 (xmm6) (DW_OP_breg7 (rsp): 0; DW_OP_neg)"),
                             HasSubstr("DW_CFA_def_cfa_offset: 24")));
}

TEST(Patch, ASignedReturnAddressGetsItsKey) {
  const std::string library = assemble(target("aarch64"), R"(.arch armv8.3-a
    .globl f; .type f,%function
    f: pacibsp
      stp x29, x30, [sp, #-16]!
      blr x0
      ldp x29, x30, [sp], #16
      autibsp
      ret
    .size f, .-f)");
  patch_in_place(library);
  EXPECT_THAT(must_run("llvm-dwarfdump --eh-frame " + library),
              testing::AllOf(HasSubstr("\"zRB\""), HasSubstr("negate_ra_state")));
  EXPECT_EQ(number_at(summary_of(library), "proved"), 1);
}

TEST(Patch, RowsThatOnlyADebuggerCouldFindAreMadeLoadable) {
  compile_crossing(native());
  write_file("c.c",
             "void bare(void (*f)(void)) { f(); asm(\"\"); }\n"
             "void miscounted(void (*f)(void)) { f(); asm(\"\"); }");
  for (const char* flags : {"-g -fno-asynchronous-unwind-tables", "-Wl,--no-eh-frame-hdr"}) {
    must_run(
        fmt::format("gcc -O2 -shared -nostdlib {} c.c -o libhops.so && "
                    "g++ crossing.o -L. -lhops -o program",
                    flags));
    EXPECT_FALSE(crosses(native(), "program", "throw"));
    patch_in_place("libhops.so");
    EXPECT_TRUE(crosses(native(), "program", "throw")) << flags;
  }
}

TEST(Patch, AWrongDebugFrameIsRepairedTooForGdbPrefersIt) {
  must_run(fmt::format(R"((echo .cfi_sections .eh_frame, .debug_frame; cpp -P {0}/hops.S) >hops.s
    g++ -O2 -gz {0}/crossing.cpp hops.s -o program)",
                       source_path("corpus/patch")));
  patch_in_place("program");
  EXPECT_THAT(gdb_backtrace(native(), "program"), is_whole_stack());
}

TEST(Patch, AFileWithoutSectionHeadersNeedsNone) {
  build();
  must_run("llvm-objcopy --strip-sections program");
  patch_in_place("program");
  EXPECT_TRUE(crosses(native(), "program", "throw"));
}

TEST(Patch, TheCLibraryAndItsDynamicLinkerStillRunPrograms) {
  build();
  must_run("mkdir lib && cp /lib64/ld-linux-x86-64.so.2 " + native().libraries + "libc.so.6 lib");
  must_run(R"(g++ crossing.o hops.o -Wl,-I,$PWD/lib/ld-linux-x86-64.so.2,-rpath,$PWD/lib -o program
    unspool patch --in-place lib program)");
  EXPECT_TRUE(crosses(native(), "program", "throw"));
  must_run("strip lib/*");
  EXPECT_TRUE(crosses(native(), "program", "throw"));
}

TEST(Patch, DebiansGmpGetsRowsOnceAndForAll) {
  must_run("cp " + native().libraries + "libgmp.so.10 .");
  EXPECT_GT(number_at(patch_in_place("libgmp.so.10"), "added_functions"), 50);
  EXPECT_EQ(patch_in_place("libgmp.so.10").getBoolean("changed"), false);
  EXPECT_EQ(number_at(summary_of("libgmp.so.10"), "wrong"), 0);
}

TEST(Patch, AHugeBssDoesNotMakeAHugeFile) {
  compile_crossing(native());
  write_file("big.c", "char big[1 << 28];");
  must_run("gcc -c big.c && g++ crossing.o hops.o big.o -o program");
  EXPECT_THAT(run("unspool patch program -o patched").err, HasSubstr("Linux 5.18"));
  EXPECT_LT(read_file("patched").size(), 1 << 20);
  EXPECT_TRUE(crosses(native(), "patched", "throw"));
}

TEST(Patch, AFileWithNothingToRepairIsNotTouched) {
  const std::string library =
      assemble(native(), ".globl f; .type f,@function; f: .cfi_startproc; ret; .cfi_endproc");
  const std::string identity = must_run("stat -c '%i %y' " + library);
  EXPECT_EQ(patch_in_place(library).getBoolean("changed"), false);
  EXPECT_EQ(must_run("stat -c '%i %y' " + library), identity);
  must_run(fmt::format("unspool patch {0} -o copy && cmp {0} copy", library));
}

TEST(Patch, WhatCannotBeRepairedIsNamed) {
  const std::string library = assemble(native(), R"(.globl f; .type f,@function
    f: sub %rdi, %rsp
      call *%rsi
      ud2
    .size f, .-f)");
  const llvm::json::Object result = patch_in_place(library);
  EXPECT_EQ(number_at(result, "left"), 1);
  EXPECT_EQ(text_at(objects_at(result, "left_functions").at(0), "function"), "f");
}

TEST(Patch, AFileThatAChangeWouldBreakIsRefused) {
  build();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"echo '~Module signature appended~' >>copy", "is signed: it ends in a signature"},
      {"objcopy --add-section .signature=hops.o copy", "is signed: it has the section .signature"},
      {"echo payload >>copy", "8 bytes appended"},
      {"objcopy --change-section-lma .data+0x100000 copy", "a kernel or firmware"},
      {"touch .copy.hmac", "is signed: .copy.hmac vouches for it"}};
  for (const auto& [change, reason] : cases) {
    must_run("cp program copy && " + change + " && cp copy before");
    const Ran ran = run("unspool patch --in-place copy");
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(reason));
    must_run("cmp copy before");
  }
}

TEST(Patch, LeavesRoomForWhatElflintTakesARelocationToWrite) {
  const std::string path = assemble(native(), R"(
    .globl f; .type f, %function
    f: push %rax; pop %rax; ret; .skip 0x8000, 0xcc; .size f, . - f
    .data; .quad f)");
  patch_in_place(path);
  EXPECT_THAT(must_run("readelf -SW " + path), HasSubstr(".program_headers"));
  EXPECT_THAT(run("eu-elflint --gnu-ld " + path).out, Not(HasSubstr("read-only section")));
}

TEST(Patch, ChangesNothingOutsideADirectoryThroughItsLinks) {
  const std::string outside =
      assemble(native(), ".globl f; .type f, %function; f: push %rax; pop %rax; ret");
  must_run(fmt::format(
      "mkdir root && cp {0} root/own.so && cp {0} before && ln -s {0} root/link.so", outside));
  const Ran ran = run("unspool patch --in-place root");
  EXPECT_EQ(ran.exit, 0);
  EXPECT_THAT(ran.err, HasSubstr("root/link.so: is a link that leads out of the directory"));
  EXPECT_EQ(run("cmp before " + outside).exit, 0);
  EXPECT_EQ(run("cmp before root/own.so").exit, 1);

  must_run("unspool patch --in-place root/link.so");
  EXPECT_EQ(run("cmp before " + outside).exit, 1);
}

}  // namespace
}  // namespace unspool::test
