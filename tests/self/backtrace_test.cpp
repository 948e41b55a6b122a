#include "arch/host.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kOwnLibrary = UNSPOOL_BUILD_DIR "/self/libunspool-self.a";

// With the C compiler, and no other library.
void link(const std::string& gnu, const std::string& source, const std::string& library,
          const std::string& output) {
  must_run(fmt::format("{0}gcc -O1 -funwind-tables -I{1}/self -I{1}/runtime {2} {3} -o {4}", gnu,
                       source_path(""), source, library, output));
}

class Backtrace : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Backtrace, each_target(), target_name);

TEST_P(Backtrace, AgreesWithGlibcAndSurvivesWhereThatCannot) {
  const Target& target = GetParam();
  std::string library = kOwnLibrary;
  std::string runner;
  if (&target.arch() != &kernel_arch()) {
    must_run(fmt::format(
        R"(cmake -S {0} -B cross -DUNSPOOL_BUILD={1} -DCMAKE_SYSTEM_NAME=Linux \
          -DCMAKE_C_COMPILER={2}gcc -DCMAKE_CXX_COMPILER={2}g++ && cmake --build cross)",
        source_path("self"), UNSPOOL_BUILD_DIR, target.gnu));
    library = "cross/libunspool-self.a";
    runner = fmt::format("{0} -L {1}.. -E LD_LIBRARY_PATH={1}", target.qemu, target.libraries);
  }
  for (const int frame : {200, 400}) {
    link(target.gnu, source_path("corpus/self/plugin.c"),
         fmt::format("-shared -fPIC -DFRAME={}", frame), fmt::format("{}.so", frame));
  }
  link(target.gnu, source_path("corpus/self/sampled.c"), library, "sampled");
  link(target.gnu, source_path("corpus/self/hazards.c"), library, "hazards");
  EXPECT_THAT(must_run(runner + " ./sampled 3000 ./200.so ./400.so"),
              StartsWith("3000 points, 0 disagreements\n"));
  EXPECT_EQ(must_run(runner + " ./hazards ./200.so ./400.so"), "done\n");
}

TEST(OwnBacktrace, CallsNothingThatASignalHandlerMayNot) {
  write_file("exports", "{ global: unspool_backtrace; unspool_locate; local: *; };");
  must_run(fmt::format("objcopy -R .init_array {} without_constructor.a", kOwnLibrary));
  const std::string imports = must_run(
      R"(gcc -shared -nostdlib -Wl,-u,unspool_backtrace,--gc-sections,--version-script=exports \
      without_constructor.a -o self.so && nm -D -u -j self.so)");
  for (const llvm::StringRef name : llvm::split(llvm::StringRef(imports).trim(), '\n')) {
    EXPECT_THAT(name.str(),
                testing::MatchesRegex(
                    "(__)?(mem|str)[a-z_]*|bcmp|_setjmp|_+longjmp(_chk)?|m(un)?map|lseek|syscall|"
                    "getpid|getauxval|getcontext|_dl_find_object|"
                    "__errno_location|__libc_stack_end|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_"));
  }
}

TEST(OwnBacktrace, MakesNoSystemCallOnceWarmEvenInAPlugin) {
  write_file("warm.c", R"(
    #include <dlfcn.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    #include <unspool_self.h>
    static unspool_end end;
    static void walk(unsigned long unused) { unspool_backtrace(0, (uint64_t[16]){0}, 16, &end); }
    static void forbid_system_calls(void) {
      struct sock_filter only_exit[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 0, 1),
                                        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                                        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, only_exit})) _exit(2);
    }
    int main(void) {
      void (*enter)(void (*)(unsigned long), long) = dlsym(dlopen("./200.so", RTLD_NOW), "enter");
      for (volatile int round = 0; round < 4; ++round) {
        if (round == 3) forbid_system_calls();
        enter(walk, 0);
      }
      syscall(SYS_exit, end != UNSPOOL_ROOT);
    })");
  link("", source_path("corpus/self/plugin.c"), "-shared -fPIC -DFRAME=200", "200.so");
  link("", "warm.c", kOwnLibrary, "warm");
  EXPECT_EQ(run("./warm").exit, 0);
}

// The race is too narrow to wait for, so this gives the loader's answer as dlclose() can leave it.
TEST(OwnBacktrace, EndsAtAPluginThatIsHalfClosedEvenWithoutAVdso) {
  write_file("closing.c", R"(
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    #include <sys/auxv.h>
    #include <unspool_self.h>
    static struct dl_find_object plugin;
    int __real__dl_find_object(void*, struct dl_find_object*);
    int __wrap__dl_find_object(void* address, struct dl_find_object* found) {
      if (address == (void*)getauxval(AT_SYSINFO_EHDR)) return -1;
      if (__real__dl_find_object(address, found) != 0) return -1;
      if (found->dlfo_link_map == plugin.dlfo_link_map) found->dlfo_link_map = NULL;
      return 0;
    }
    static void walk(unsigned long unused) {
      uint64_t pcs[16];
      unspool_end end;
      const size_t depth = unspool_backtrace(NULL, pcs, 16, &end);
      printf("%zu %s %d", depth, unspool_end_name(end), unspool_locate(pcs[1], &(unspool_site){0}));
    }
    int main(void) {
      void (*enter)(void (*)(unsigned long), long) = dlsym(dlopen("./200.so", RTLD_NOW), "enter");
      __real__dl_find_object(enter, &plugin);
      enter(walk, 0);
    })");
  link("", source_path("corpus/self/plugin.c"), "-shared -fPIC -DFRAME=200", "200.so");
  link("", "closing.c -Wl,--wrap=_dl_find_object", kOwnLibrary, "closing");
  EXPECT_EQ(must_run("./closing"), "2 no-module 0");
}

// A library whose function has no CFI, and a program that says how a walk through it ends, before
// and after it gives the sidecar that its argument names.
class OwnSidecar : public testing::Test {
 protected:
  void SetUp() override {
    build_library(1);
    write_file("main.c", R"(
      #include <stdio.h>
      #include <unspool_self.h>
      void hop(void (*)(void));
      static void walk(void) {
        uint64_t pcs[16];
        unspool_end end;
        unspool_backtrace(NULL, pcs, 16, &end);
        puts(unspool_end_name(end));
      }
      int main(int count, char** arguments) {
        const char* error;
        hop(walk);
        if (count > 1 && !unspool_use_sidecar(arguments[1], &error)) puts(error);
        hop(walk);
      })");
    link("", "main.c", fmt::format("{} ./libhop.so", kOwnLibrary), "main");
  }

  static void build_library(int version) {
    write_file("hop.c",
               fmt::format("int hop(void (*next)(void)) {{ next(); return {}; }}", version));
    must_run(R"(gcc -O1 -shared -fPIC -fno-asynchronous-unwind-tables -fno-unwind-tables hop.c \
      -o libhop.so.1 && ln -sf libhop.so.1 libhop.so)");
  }
};

TEST_F(OwnSidecar, IsFoundBesideTheFileUnlessItIsStaleOrDamaged) {
  EXPECT_EQ(must_run("./main"), "no-rule\nno-rule\n");
  EXPECT_EQ(must_run("unspool compile --repair libhop.so.1 >&2 && ./main"), "root\nroot\n");
  build_library(2);
  EXPECT_EQ(must_run("./main"), "no-rule\nno-rule\n");
  EXPECT_EQ(must_run("unspool compile --repair libhop.so.1 >&2 && truncate -s -8 *.uwt && ./main"),
            "no-rule\nno-rule\n");
}

TEST_F(OwnSidecar, CanBeGivenAfterAWalk) {
  EXPECT_EQ(must_run("unspool compile --repair libhop.so.1 -o given >&2 && ./main given"),
            "no-rule\nroot\n");
  EXPECT_EQ(must_run("./main main.c"), "no-rule\nnot a sidecar\nno-rule\n");
  build_library(2);
  EXPECT_EQ(must_run("./main given"), "no-rule\nno-rule\n");
}

TEST(Symbolize, RefusesAnotherBuildAndTakesTheRightOneFromElsewhere) {
  const std::string example = source_path("examples/crash-handler/crash.c");
  link("", "-g " + example, kOwnLibrary, "crash");
  must_run("./crash 2>log; mv crash kept");
  link("", "-O0 " + example, kOwnLibrary, "crash");
  const Ran stale = run("unspool symbolize log");
  EXPECT_EQ(stale.exit, 2);
  EXPECT_THAT(stale.err, HasSubstr("crash: the log is of another build"));
  EXPECT_THAT(stale.out, testing::Not(HasSubstr("compare_badly")));
  EXPECT_THAT(must_run("sed -i 's/^/app[7]: /; s/$/\\r/' log && unspool symbolize log --exe kept"),
              HasSubstr("\n    compare_badly at " + example));
  EXPECT_THAT(run("unspool symbolize " + example).err, HasSubstr("no line has the form"));
}

TEST(Symbolize, AnInterruptedFrameIsNamedByItsOwnInstruction) {
  const std::string path = assemble(target("aarch64"), R"(
    .macro function name; .type \name, %function; .size \name, 8; \name:
    .endm
    function before;      nop; bl before
    function interrupted; nop; bl before
    function restorer;    mov x8, #139; svc #0)",
                                    "-Wl,--build-id=0x1234");
  const Binary binary(map_file(path));
  std::string log;
  int number = 0;
  for (const char* name : {"before", "restorer", "interrupted", "interrupted"})
    log += fmt::format("#{} {}+{:#x} 1234\n", number++, path, address_of(binary, name));
  EXPECT_EQ(must_run("unspool symbolize " + write_file("log", log) + " | grep -v '#' | xargs"),
            "before restorer interrupted before\n");
}

TEST(Symbolize, TakesAModuleWithoutABuildIdOnlyIfItIsGiven) {
  link("", "-g -Wl,--build-id=none " + source_path("examples/crash-handler/crash.c"), kOwnLibrary,
       "crash");
  const Ran unsure = run("./crash 2>&1 | unspool symbolize -");
  EXPECT_EQ(unsure.exit, 2);
  EXPECT_THAT(unsure.err, HasSubstr("crash: it has no build id"));
  EXPECT_THAT(unsure.out, testing::Not(HasSubstr("compare_badly")));
  EXPECT_THAT(must_run("./crash 2>&1 | unspool symbolize - --exe crash"),
              HasSubstr("compare_badly"));
}

TEST(Symbolize, FindsAProgramThatTheLoaderStartedOrWhoseIdIsLong) {
  link("",
       fmt::format("-g -Wl,--build-id=0x{:7>80} {}", "",
                   source_path("examples/crash-handler/crash.c")),
       kOwnLibrary, "crash");
  EXPECT_THAT(
      must_run(
          R"($(ldd crash | awk '$1 ~ /^\// { print $1 }') ./crash 2>log; cd / && unspool symbolize $OLDPWD/log)"),
      HasSubstr("compare_badly"));
}

TEST(OwnBacktrace, ReachesTheRootFromALibrarysConstructor) {
  write_file("early.c", R"(
    #include <unistd.h>
    #include <unspool_self.h>
    __attribute__((constructor)) static void early(void) {
      unspool_end end;
      unspool_backtrace(0, (uint64_t[16]){0}, 16, &end);
      _exit(end == UNSPOOL_ROOT ? 7 : 1);
    })");
  link("", "-shared -fPIC early.c", kOwnLibrary, "early.so");
  EXPECT_EQ(run("LD_PRELOAD=./early.so /bin/true").exit, 7);
}

}  // namespace
}  // namespace unspool::test
