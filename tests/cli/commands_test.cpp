#include <filesystem>

#include "fuzz/elf_builder.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

constexpr const char* kCopyLibc = "cp /usr/lib/x86_64-linux-gnu/libc.so.6 libc.so";

TEST(Compile, GivesTheSameBytesAndFindingsOnAnyNumberOfThreads) {
  for (const std::string& library :
       {target("x86_64").libraries + "libc.so.6", target("arm").libraries + "libc.so.6"}) {
    for (const int threads : {1, 2, 7}) {
      must_run(
          fmt::format("unspool compile {0} --repair -j {1} -o {1}.uwt; unspool check {0} -j {1} "
                      "--format json >{1}.json; true",
                      library, threads));
    }
    must_run(
        "cmp 1.uwt 2.uwt && cmp 1.uwt 7.uwt && cmp 1.json 2.json && cmp 1.json 7.json && test -s "
        "1.json");
  }
}

TEST(Compile, BadInputNamesTheFileAndTheCauseAndKeepsTheOldOutput) {
  must_run(std::string(kCopyLibc) +
           R"( && echo old >out && echo text >text && : >empty && mkfifo pipe
    head -c 100000 libc.so >short && cp libc.so vax && printf '\113' | dd of=vax bs=1 seek=18 conv=notrunc
    echo 'int f(void) { return 1; }' >f.c && gcc -g -c f.c && ar r f.a f.o && gcc -shared f.o -o f.so
    objcopy --only-keep-debug f.so f.debug
    clang --target=x86_64-apple-darwin -c f.c -o f.macho && printf 'MZ\0\0' >f.exe
    unspool compile f.so)");
  for (const auto& [file, cause] :
       std::vector<std::pair<std::string, std::string>>{{"text", "not an ELF file"},
                                                        {"empty", "empty"},
                                                        {"pipe", "not a regular file"},
                                                        {"missing", "No such file"},
                                                        {"short", "cut short"},
                                                        {"vax", "unsupported architecture"},
                                                        {"f.o", "relocatable object"},
                                                        {"f.a", "archive"},
                                                        {"f.debug", "--debug-file"},
                                                        {"f.macho", "Mach-O"},
                                                        {"f.exe", "PE file"},
                                                        {"f.so.uwt", "is a sidecar"}}) {
    const Ran ran = run("unspool compile -o out " + file);
    EXPECT_EQ(ran.exit, 2) << file;
    EXPECT_THAT(ran.err, testing::AllOf(HasSubstr(file + ": "), HasSubstr(cause)));
  }
  EXPECT_EQ(read_file("out"), "old\n");
}

TEST(Manners, IsQuietOnAClosedPipe) {
  EXPECT_EQ(run(std::string(kCopyLibc) + " && unspool dump libc.so | head -n 1").err, "");
}

TEST(Manners, ColoursOnlyATerminalThatWantsIt) {
  const auto is_coloured = [](const std::string& command) {
    return run(command).out.contains("\033[1");
  };
  must_run(kCopyLibc);
  EXPECT_FALSE(is_coloured("unspool check libc.so"));
  if (run("script -qec true /dev/null").err.contains("pseudo-terminal"))
    GTEST_SKIP() << "needs access to /dev/pts";
  EXPECT_TRUE(is_coloured("TERM=xterm NO_COLOR= script -qc 'unspool check libc.so' /dev/null"));
  EXPECT_FALSE(is_coloured("TERM=xterm NO_COLOR=1 script -qc 'unspool check libc.so' /dev/null"));
}

// The input is held back until the line has been seen.
TEST(Manners, ShowsProgressOnATerminalAndErasesItBeforeAMessage) {
  if (run("script -qec true /dev/null").err.contains("pseudo-terminal"))
    GTEST_SKIP() << "needs access to /dev/pts";
  write_file("wait", "until grep -q 'unwind: [0-9]* s' seen; do sleep 0.1; done; echo nonsense");
  const Ran ran =
      run("TERM=xterm script -qfc 'timeout --foreground 60 sh wait | unspool unwind -' seen");
  EXPECT_THAT(ran.out, testing::ContainsRegex("unspool unwind: [0-9]+ s\r\033\\[Kunspool: "));
  EXPECT_THAT(run("sleep 1.5 | unspool unwind -").err, testing::StartsWith("unspool: error"));
}

TEST(Compile, ABadInputDoesNotStopTheRest) {
  const Ran ran = run(std::string(kCopyLibc) + " && unspool compile missing libc.so --format json");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_EQ(text_at(parse_json_lines(ran.out).at(0), "output"), "libc.so.uwt");
}

TEST(Compile, AnOutputThatCannotBeWrittenLosesNothing) {
  must_run(std::string(kCopyLibc) + " && ln -s libc.so link && echo old >out");
  for (const char* output : {"no/such/folder", ".", "libc.so", "link", "/dev/full"}) {
    const Ran ran = run(fmt::format("unspool compile libc.so -o {}", output));
    EXPECT_EQ(ran.exit, 2) << output;
    EXPECT_THAT(ran.err, HasSubstr(fmt::format("cannot write {}", output)));
  }
  EXPECT_NE(run("ulimit -f 8 && unspool compile libc.so -o out").exit, 0);
  EXPECT_EQ(must_run("cmp libc.so /usr/lib/x86_64-linux-gnu/libc.so.6 && cat out && ls -A"),
            "old\nlibc.so\nlink\nout\n");
}

TEST(Lookup, NeedsOnlyTheSidecarAndTakesAddressesAsPeopleTypeThem) {
  const std::string address = text_at(
      unspool_json("lookup /usr/lib/x86_64-linux-gnu/libc.so.6 qsort_r+0x20").at(0), "address");
  const std::string expected = must_run(
      fmt::format("{} && unspool compile libc.so -o table >/dev/null && unspool lookup libc.so {}",
                  kCopyLibc, address));
  write_file("list", fmt::format("\xef\xbb\xbf{}\r\n\r\n  {}  \n{}", address,
                                 llvm::StringRef(address).upper(), address.substr(2)));
  EXPECT_EQ(must_run("rm libc.so && unspool lookup table <list"), expected + expected + expected);

  const Ran bad = run(R"(printf '10\nxyz\n20\n' | unspool lookup table)");
  EXPECT_EQ(bad.exit, 2);
  EXPECT_EQ(bad.out, "0x10  none\n0x20  none\n");
  EXPECT_THAT(bad.err, HasSubstr("line 2: \"xyz\""));
}

TEST(Lookup, ADamagedSidecarIsRefused) {
  must_run(
      "unspool compile /bin/ls -o table && head -c 300 table >short && cp table bent && printf x | "
      "dd of=bent bs=1 seek=300 conv=notrunc");
  for (const std::string file : {"short", "bent"}) {
    const Ran ran = run("unspool lookup " + file + " 0");
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(file + ": damaged sidecar"));
  }
}

TEST(Dump, ListsAsManyRowsAsCompileCountedAndAccountsForEveryByte) {
  const auto compiled = unspool_json("compile /bin/ls -o table").at(0);
  EXPECT_EQ(unspool_json("dump table").size(), number_at(compiled, "rows"));
  const auto stats = unspool_json("dump --stats table").at(0);
  double total = 0;
  for (const auto& [name, size] : object_at(stats, "sections")) total += size.getAsNumber().value();
  EXPECT_EQ(total, std::filesystem::file_size(scratch("table")));
}

TEST(Store, ReusesOnlyASoundSidecarMadeTheSameWay) {
  must_run(
      fmt::format("mkdir in && gcc -O2 -g -fno-asynchronous-unwind-tables -shared -fPIC {} -o "
                  "in/full.so && strip -o in/bare.so in/full.so && echo x >in/text",
                  source_path("corpus/programs/frames.c")));
  const auto first = unspool_json("compile in --store store");
  ASSERT_EQ(first.size(), 2);
  EXPECT_EQ(text_at(first[0], "build_id"), text_at(first[1], "build_id"));
  EXPECT_LT(number_at(first[0], "rows"), number_at(first[1], "rows"));

  const auto reused = [](const std::string& options) {
    return unspool_json("compile in/full.so --store store " + options).at(0).getBoolean("reused");
  };
  EXPECT_EQ(reused(""), true);
  EXPECT_EQ(reused("--registers all"), false);
  EXPECT_EQ(reused("--repair"), false);
  must_run("printf damage | dd bs=1 seek=200 conv=notrunc of=" + text_at(first[1], "output"));
  EXPECT_EQ(reused(""), false);
  EXPECT_EQ(reused(""), true);
}

// Runs the build's own script on a tree of one file.
TEST(Store, TheRevisionFollowsTheSourcesAndTheDecoders) {
  const auto revision = [](const char* source, const char* libraries) {
    return must_run(fmt::format(R"(echo {} >a.cpp && echo a.cpp >list
      cmake -DROOT=. -DSOURCES=list -DLIBRARIES={} -DOUTPUT=out -P '{}' && cat out)",
                                source, libraries, source_path("cmake/Revision.cmake")));
  };
  EXPECT_EQ(revision("one", "19"), revision("one", "19"));
  EXPECT_NE(revision("one", "19"), revision("two", "19"));
  EXPECT_NE(revision("one", "19"), revision("one", "20"));
  EXPECT_THAT(read_file(UNSPOOL_BUILD_DIR "/compiler/revision-sources.txt"),
              testing::AllOf(HasSubstr("emulator/repair/"), HasSubstr("compiler/encode.cpp")));
}

TEST(Manners, RunningOutOfMemoryNamesTheFile) {
  // Its .debug_frame says that it decompresses to 500 MiB, which a file of this size may.
  const std::string header = fuzz::raw(Elf64_Chdr{ELFCOMPRESS_ZLIB, 0, 500 << 20, 1});
  write_file(
      "big",
      fuzz::build_elf({find_arch("x86_64"),
                       {{".text", 0x1000, "\xc3", SHF_ALLOC | SHF_EXECINSTR},
                        {".debug_frame", 0, header + std::string(8 << 20, 'x'), SHF_COMPRESSED}}}));
  // A sanitizer cannot start under a limit on addresses, and has one of its own.
  const std::string limit =
      run("ulimit -v 400000 && unspool --version").exit == 0
          ? "ulimit -v 400000 &&"
          : "ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=400";
  for (const std::string command : {"check big", "compile big", "dump big", "lookup big 0"}) {
    const Ran ran = run(fmt::format("{} unspool {}", limit, command));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, testing::ContainsRegex("big: .*out of memory")) << command;
  }
}

TEST(Store, ManyWritersLeaveOneSoundFile) {
  EXPECT_EQ(must_run("for i in 1 2 3 4 5 6; do unspool compile /bin/ls --store store >/dev/null & "
                     "done; wait; unspool dump store/* >/dev/null && ls -A store | wc -l"),
            "1\n");
}

TEST(Store, AFileWithoutABuildIdIsKeyedByItsContents) {
  const auto id = [](const std::string& code) {
    return text_at(unspool_json("compile --store store " +
                                assemble(target("x86_64"), code, "-Wl,--build-id=none"))
                       .at(0),
                   "build_id");
  };
  EXPECT_EQ(id("ret").size(), 32);
  EXPECT_NE(id("ret"), id("nop"));
}

TEST(Output, HostileNamesStayText) {
  const std::string path = assemble(target("x86_64"),
                                    ".type NAMEX, @function\nNAMEX: .cfi_startproc; push %rbx; "
                                    "ud2; .cfi_endproc; .size NAMEX, 3");
  std::string bytes = read_file(path);
  bytes.replace(bytes.find("NAMEX"), 5, "\x1b\"<\xff\n");
  write_file("hostile.so", bytes);
  EXPECT_THAT(run("unspool check hostile.so").out, HasSubstr("\\x1b\"<\xef\xbf\xbd\\x0a+0x1"));
  EXPECT_EQ(
      text_at(objects_at(unspool_json("check hostile.so").at(0), "findings").at(0), "function"),
      "\x1b\"<\xef\xbf\xbd\n");
}

}  // namespace
}  // namespace unspool::test
