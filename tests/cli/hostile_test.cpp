// Bad luck while writing, and names and text that are not what a command expects.
#include "base/text.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// a.so has a wrong row in `f`, and a `g` that loses its rows in bare.so.
void link_libraries() {
  write_file("a.s", R"(
    .globl f, g; .type f, @function; .type g, @function
    f: .cfi_startproc; push %rbx; pop %rbx; ret; .cfi_endproc; .size f, .-f
    .ifndef BARE; .cfi_startproc; .cfi_escape 0x0f, 3, 0x77, 8, 0x20; .endif
    g: ret
    .ifndef BARE; .cfi_endproc; .endif
    .size g, .-g
  )");
  must_run("gcc -c a.s && gcc -shared -nostdlib a.o -o a.so");
}

// Each writes the file `out`.
class Writer : public testing::TestWithParam<const char*> {
 protected:
  // Runs it with a write() that stores half of its bytes, and then does `mishap`.
  static Ran run_with(const std::string& mishap, const std::string& set_up = "") {
    write_file("mishap.c", fmt::format(R"(#include <errno.h>
      #include <signal.h>
      #include <sys/syscall.h>
      #include <unistd.h>
      ssize_t write(int fd, const void* bytes, size_t size) {{
        if (fd <= 2) return syscall(SYS_write, fd, bytes, size);
        syscall(SYS_write, fd, bytes, size / 2);
        {};
        return -1;
      }})",
                                       mishap));
    link_libraries();
    must_run("gcc -shared -fPIC mishap.c -o mishap.so && echo old >out");
    return run(
        fmt::format("{} ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=$PWD/mishap.so unspool {}",
                    set_up, GetParam()));
  }
};
INSTANTIATE_TEST_SUITE_P(All, Writer,
                         testing::Values("compile a.so -o out", "export a.so --to breakpad -o out",
                                         "check a.so --html out",
                                         "check a.so --write-baseline out"));

TEST_P(Writer, AFullDiskKeepsTheOldFileAndLeavesNothingBehind) {
  const Ran ran = run_with("errno = ENOSPC");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, HasSubstr("cannot write out: No space left on device"));
  EXPECT_EQ(must_run("cat out; find . -name '.?*'"), "old\n");
}

TEST_P(Writer, AKillInMidWriteKeepsTheOldFile) {
  EXPECT_GT(run_with("raise(SIGKILL)").exit & 0xff, 2);
  EXPECT_EQ(read_file("out"), "old\n");
  EXPECT_LT(run(fmt::format("unspool {}", GetParam())).exit, 2);
  EXPECT_NE(read_file("out"), "old\n");
}

TEST_P(Writer, NeverWritesOverItsInputUnderAnyName) {
  link_libraries();
  const std::string before = read_file("a.so");
  for (const char* alias : {"ln -sf a.so out", "ln -f a.so out"}) {
    const Ran ran = run(fmt::format("{} && unspool {}", alias, GetParam()));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr("it is an input"));
    EXPECT_EQ(read_file("a.so"), before);
  }
}

TEST_P(Writer, NeverWritesOverWhatAForgottenNameWouldHit) {
  link_libraries();
  for (const char* make : {"cp a.so out", "ar rc out a.o", "echo '#!/bin/sh' >out",
                           "echo 'GROUP(a.so)' >script.so && ln -s script.so out"}) {
    must_run(fmt::format("rm -f out && {} && cat out >before", make));
    EXPECT_EQ(run(fmt::format("unspool {}", GetParam())).exit, 2) << make;
    EXPECT_EQ(read_file("out"), read_file("before"));
  }
}

TEST_P(Writer, KeepsTheModeAndOwnerAndFollowsADanglingLink) {
  link_libraries();
  const std::string write = fmt::format("unspool {} >/dev/null; ", GetParam());
  EXPECT_EQ(must_run("mkdir far && ln -s far/real out; " + write + "test -L out && ls far"),
            "real\n");
  const std::string describe = "stat -c '%a %u %g' far/real";
  const std::string before =
      must_run("echo old >out; chmod 640 out; chown 12:34 out 2>/dev/null; " + describe);
  EXPECT_EQ(must_run(write + describe), before);
  EXPECT_NE(read_file("out"), "old\n");
}

TEST_P(Writer, SendsTheSameBytesAndNoOthersToAStream) {
  link_libraries();
  std::string command = fmt::format("unspool {}", GetParam());
  run(command);
  const std::string whole = read_file("out");
  command.resize(command.rfind("out"));
  for (const char* name : {"- >>log", "/dev/stdout >>log", "/dev/fd/3 3>>log", "log >>log",
                           "pipe & cat pipe >>log; wait", "/dev/stdout | cat >>log"}) {
    run("rm -f pipe; mkfifo pipe; echo old >log; " + command + name);
    EXPECT_EQ(read_file("log"), "old\n" + whole) << name;
  }
}

TEST_P(Writer, ASignalLeavesNothingBehindAndAnIgnoredOneStaysIgnored) {
  for (const std::string signal : {"SIGPIPE", "SIGTERM", "SIGXFSZ"}) {
    EXPECT_GT(run_with("raise(" + signal + ")").exit & 0xff, 2);
    EXPECT_EQ(must_run("cat out; find . -name '.?*'"), "old\n") << signal;
  }
  EXPECT_LT(run_with("raise(SIGHUP); return size / 2 ? size / 2 : syscall(SYS_write, fd, bytes, 1)",
                     "trap '' HUP;")
                .exit,
            2);
  EXPECT_NE(read_file("out"), "old\n");
}

TEST(Outputs, TwoCannotShareAPlace) {
  link_libraries();
  for (const char* names : {"out --write-baseline ./out", "- --write-baseline /dev/stdout"})
    EXPECT_THAT(run(fmt::format("unspool check a.so --html {}", names)).err, HasSubstr("two"));
}

TEST(Options, AnEmptyValueIsRefused) {
  link_libraries();
  for (const char* command :
       {"check a.so --sidecar ''", "check --baseline= a.so a.so", "check a.so --fail-on ,",
        "check a.so --min-proved ' '", "budget a.so --max-bytes ''", "compile a.so -o ''"}) {
    const Ran ran = run(fmt::format("unspool {}", command));
    EXPECT_EQ(ran.exit, 2) << command;
    EXPECT_THAT(ran.err, HasSubstr("empty value"));
  }
}

TEST(Results, AFullDiskUnderStandardOutputIsAnError) {
  link_libraries();
  for (const char* command : {"dump a.so", "lookup a.so f", "check a.so", "diff a.so a.so"}) {
    const Ran ran = run(fmt::format("unspool {} >/dev/full", command));
    EXPECT_EQ(ran.exit, 2) << command;
    EXPECT_THAT(ran.err, HasSubstr("No space left on device"));
  }
}

TEST(Store, AReaderNeverSeesHalfOfWhatTwoWritersReplace) {
  link_libraries();
  must_run(R"(unspool compile a.so --store store && entry=$(echo store/*) && cp $entry whole
    writer() { for i in $(seq 10); do unspool compile a.so -o $entry && unspool compile a.so --store store; done; }
    writer >first & writer >second &
    for i in $(seq 200); do cmp whole $entry || echo torn >>errors; done; wait)");
  EXPECT_EQ(must_run("test ! -e errors && cat first second | wc -l && ls -A store | wc -l"),
            "40\n1\n");
}

TEST(Names, StayHarmlessInEveryOutput) {
  const std::string hostile = "</script><b>\"'&;\\\x1b[2J\r\nINJECTED \xc2\x9b\xff";
  link_libraries();
  write_file("name", hostile);
  must_run(R"sh(name=$(cat name); mkdir in
    gcc -c a.s -Wa,--defsym,BARE=1 -o bare.o
    sed -i 's/; .cfi_escape[^;]*//' a.s && gcc -c a.s -o whole.o
    for object in a bare whole; do
      llvm-objcopy --redefine-sym "f=f$name" --redefine-sym "g=g$name" $object.o
      gcc -shared -nostdlib $object.o -o $object.so
    done
    cp a.so "in/$(tr -d / <name)")sh");
  const auto expect_harmless = [](const std::string& command, const std::string& text) {
    EXPECT_THAT(text, HasSubstr("INJECTED")) << command;
    for (const llvm::StringRef line : llvm::split(text, '\n')) {
      EXPECT_EQ(printable(line), line) << command;
      EXPECT_FALSE(line.starts_with("INJECTED")) << command;
    }
  };
  for (const std::string command :
       {"check in --all", "compile in/*", "budget a.so", "budget a.so --profile otel",
        "diff whole.so bare.so", "export a.so --to breakpad -o \"$(tr -d / <name)\""}) {
    expect_harmless(command, run("unspool " + command).out);
    const std::string json = run("unspool --format json " + command).out;
    EXPECT_THAT(json, HasSubstr("\\u001b[2J\\r\\nINJECTED")) << command;
    EXPECT_EQ(parse_json_lines(json).size(), 1) << command;
  }
  for (const std::string command :
       {"export a.so --to breakpad -o out", "check a.so --write-baseline out",
        "check a.so --html out", "lookup a.so \"$(cat name)\" 2>out",
        "dump \"$(cat name)\" 2>out"}) {
    run("rm -f out; unspool " + command);
    expect_harmless(command, read_file("out"));
  }
  EXPECT_EQ(parse_json_lines(run("unspool check in --format sarif").out).size(), 1);
  must_run("unspool check a.so --write-baseline known && unspool check a.so --baseline known");
  EXPECT_THAT(run("unspool check a.so --html out; cat out").out, HasSubstr("\\u003c/script>"));
}

TEST(Lines, MayEndInAnyOfTheThreeWays) {
  link_libraries();
  const std::string answers = must_run(
      R"(unspool check a.so --write-baseline known >/dev/null; unspool lookup a.so f+1 g)");
  for (const std::string ending : {"\\n", "\\r\\n", "\\r"}) {
    const std::string convert = "awk -v ORS='" + ending + "' 1";
    EXPECT_EQ(run(convert + " known >edited; unspool check a.so --baseline edited").exit, 0);
    const Ran ran = run(R"(printf 'f+1\n\nnone\ng\n' | )" + convert + " | unspool lookup a.so");
    EXPECT_EQ(ran.out, answers);
    EXPECT_THAT(ran.err, HasSubstr("line 3:"));
  }
}

}  // namespace
}  // namespace unspool::test
