// What frames are called, and where in the source they are. The oracles are llvm-symbolizer, gdb,
// objdump and perf.
#include <map>

#include "base/text.h"
#include "formats/process/kallsyms.h"
#include "tests/support/stacks.h"
#include "walker/tables/code_reader.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class FrameNames : public WithPerf {
 protected:
  static void expect_llvm_symbolizers_frames(const std::string& program) {
    record("./" + program);
    const Unwound unwound = unwind("perf.data");
    std::map<Address, const SeenFrame*> ours;
    for (const SeenStack& stack : unwound.stacks) {
      for (const SeenFrame& frame : stack.frames) {
        if (frame.module.ends_with("/" + program))
          ours[*frame.address - (&frame == stack.frames.data() ? 0 : 1)] = &frame;
      }
    }
    std::string addresses;
    for (const Address address : ours | std::views::keys) addresses += hex(address) + "\n";
    write_file("addresses", addresses);
    size_t inlined = 0;
    for (const auto& answer :
         parse_json_lines(must_run("llvm-symbolizer --no-demangle --output-style=JSON --obj " +
                                   program + " <addresses"))) {
      std::vector<std::string> source;
      std::vector<std::string> functions;
      for (const auto& scope : objects_at(answer, "Symbol")) {
        const double line = number_at(scope, "Line");
        source.push_back(line == 0 ? "" : fmt::format("{}:{}", text_at(scope, "FileName"), line));
        functions.push_back(demangled(text_at(scope, "FunctionName")));
      }
      functions.pop_back();
      const SeenFrame& frame = *ours.at(address_at(answer, "Address"));
      EXPECT_EQ(frame.source, source) << text_at(answer, "Address");
      EXPECT_EQ(frame.inlined, functions) << text_at(answer, "Address");
      inlined += functions.size();
    }
    fmt::print("figure: {}: {} addresses, with {} inlined calls\n", program, ours.size(), inlined);
    EXPECT_GT(inlined, 50);
  }
};

TEST_F(FrameNames, OfCxxAreLlvmSymbolizers) {
  for (const char* compiler : {"g++", "clang++ -gsplit-dwarf", "clang++"}) {
    must_run(
        fmt::format("{} -O2 -g {} -o cxx", compiler, source_path("corpus/stacks/inlined.cpp")));
    expect_llvm_symbolizers_frames("cxx");
  }
  EXPECT_THAT(must_run("unspool unwind perf.data --format folded"),
              HasSubstr("::is_less(int, int)"));
  EXPECT_THAT(must_run("unspool unwind perf.data --format folded --no-inline"),
              Not(HasSubstr("is_less")));
}

TEST_F(FrameNames, OfRustAreLlvmSymbolizers) {
  must_run("rustc -O -g -o rust " + source_path("corpus/stacks/inlined.rs"));
  expect_llvm_symbolizers_frames("rust");
  const std::string folded = must_run("unspool unwind perf.data --format folded");
  EXPECT_THAT(folded, testing::AllOf(HasSubstr(";inlined::work;"), Not(HasSubstr("$LT$"))));
}

TEST(Demangling, ReadsRustsOlderScheme) {
  EXPECT_EQ(demangled("_ZN71_$LT$core..hash..sip..Hasher$LT$S$GT$$u20$as$u20$core..hash..Hasher$GT$"
                      "5write17h0123456789abcdefE.llvm.42"),
            "<core::hash::sip::Hasher<S> as core::hash::Hasher>::write");
  EXPECT_EQ(demangled("_ZN3one17hands_and_fingersE"), "one::hands_and_fingers");
}

TEST_F(FrameNames, OfKernelFramesAndThreadsArePerfs) {
  if (run("perf record -q -e cpu-clock:k true && head -1 /proc/kallsyms | grep -v ^00000000000")
          .exit != 0)
    GTEST_SKIP() << "sampling the kernel needs CAP_PERFMON and CAP_SYSLOG";
  write_file("reader.c", R"(
    #include <fcntl.h>
    #include <pthread.h>
    #include <sys/prctl.h>
    #include <time.h>
    #include <unistd.h>
    void* reader(void* unused) {
      static char bytes[1 << 16];
      prctl(PR_SET_NAME, "the reader");
      for (int source = open("/dev/urandom", O_RDONLY); clock() < 100000;) read(source, bytes, sizeof bytes);
    }
    int main(void) { pthread_t thread; pthread_create(&thread, 0, reader, 0); pthread_join(thread, 0); })");
  must_run(fmt::format(
      "gcc -w reader.c -o program && {} -e cpu-clock --call-graph dwarf,4096 ./program", kPerf));
  const Unwound unwound = unwind("perf.data");
  std::string ours;
  for (const SeenStack& stack : unwound.stacks) {
    if (stack.json.get("kernel_frames") == nullptr) continue;
    for (const auto& frame : objects_at(stack.json, "kernel_frames"))
      ours += text_at(frame, "pc").substr(2) + "\n";
  }
  EXPECT_EQ(
      ours,
      must_run(
          "HOME=$PWD perf script --no-inline -F ip,dso | awk '/kernel.kallsyms|^.ffff[0-9a-f]* "
          ".\\[[a-z]/ && $1 != \"ffffffffffffffff\" { print $1 }'"));
  EXPECT_THAT(must_run("unspool unwind perf.data --format folded --group-by thread"),
              testing::ContainsRegex("(^|\n)program;the reader;[^\n]*;reader;[^\n]*;vfs_read;"));

  // perf's copy of the list, the kernel's own, and one that is not in order.
  const auto folded = [](const std::string& home, const std::string& options) {
    return must_run(
        fmt::format("HOME={} unspool unwind perf.data --format folded {}", home, options));
  };
  must_run("cat /proc/kallsyms | tac >copy");
  const std::string expected = folded("/nowhere", "");
  EXPECT_EQ(folded("$PWD", ""), expected);
  EXPECT_THAT(folded("/nowhere", "--kallsyms copy"), HasSubstr(";vfs_read;"));
  EXPECT_EQ(run("unspool unwind perf.data --kallsyms reader.c").exit, 2);
}

TEST(KernelSymbols, AreFoundInTheKernelAndInModulesOnEitherSideOfIt) {
  const File file = map_file(write_file("kallsyms",
                                        "00000000 A percpu\n"
                                        "c0000000 T _text\n"
                                        "c0000100 t second\n"
                                        "c0000200 D data\n"
                                        "c0000300 B _end\n"
                                        "f0000100 t later\t[above]\n"
                                        "f0000000 t earlier\t[above]\n"
                                        "bf000000 t low\t[below]\n"));
  for (Kallsyms symbols : {Kallsyms(file), Kallsyms::of_any_order(file)}) {
    EXPECT_EQ(symbols.address_of("_text"), 0xc0000000);
    std::vector<std::string> names;
    for (const Address address : {0x10U, 0xbf000010U, 0xc0000000U, 0xc00000ffU, 0xc0000100U,
                                  0xc0000210U, 0xf0000010U, 0xf0000110U, 0xf1000000U}) {
      const auto symbol = symbols.function_at(address);
      names.push_back(symbol ? fmt::format("{}{}", symbol->name, symbol->module) : "");
    }
    EXPECT_THAT(names, ElementsAre("", "low[below]", "_text", "_text", "second", "",
                                   "earlier[above]", "later[above]", ""));
  }
  EXPECT_TRUE(Kallsyms(map_file(write_file("hidden", "00000000 T _text\n"))).empty());
}

TEST(CoreNames, AreGdbsWithTheSignalFirst) {
  must_run("g++ -O2 -g -o cxx " + source_path("corpus/stacks/inlined.cpp"));
  crash_under_gdb("./cxx crash");
  const SeenStack stack = unwind("core").stacks.at(0);
  EXPECT_EQ(text_at(stack.json, "signal"), "SIGSEGV");
  EXPECT_EQ(text_at(stack.json, "fault_address"), "0x0");
  EXPECT_EQ(text_at(stack.json, "process_name"), "cxx");
  std::string ours;
  for (const SeenFrame& frame : stack.frames) {
    for (const std::string& position : frame.source) ours += position + "\n";
    if (frame.function == "main") break;
  }
  EXPECT_GT(std::ranges::count(ours, '\n'), 5);
  EXPECT_EQ(ours, must_run("gdb -nx -batch -ex 'set filename-display absolute' -ex bt cxx core | "
                           "sed -n 's/^#.* at //p' | tail -n +2"));
}

TEST(CoreNames, ComeFromLabelsAndFromMiniDebugInfo) {
  write_file("long.s", R"(
    .globl main
    main: push %rax; call unrolled; pop %rax; ret
    unrolled: .fill 5000, 1, 0xf8; ud2; ret
  )");
  must_run("gcc -z noexecstack long.s -o long");
  crash_under_gdb("./long");
  EXPECT_EQ(unwind("core").stacks.at(0).chain_in("long"), "unrolled main _start");
  must_run(
      "objcopy --only-keep-debug long symbols && xz symbols && strip long -o stripped && "
      "objcopy --add-section .gnu_debugdata=symbols.xz stripped");
  EXPECT_EQ(unwind("core --exe stripped").stacks.at(0).chain_in("long"), "unrolled main _start");
}

TEST(CoreNames, ComeFromDebuginfodOnlyWhenAskedTo) {
  build(target("x86_64"), "crash.c", "-g -o crash");
  must_run("mkdir served && cp crash served && strip crash");
  crash_under_gdb("./crash");
  // The server has no option to listen on a port that the kernel chooses.
  const Unwound unwound = stacks_from(R"sh(
    port=$((20000 + $$ % 10000)); export DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1
    debuginfod -p $port -d :memory: -F served >log 2>&1 & trap "kill $!" EXIT
    id=$(readelf -n crash | sed -n 's/.*Build ID: //p')
    for try in $(seq 200); do
      rm -rf cache
      grep -q 'started http server' log &&
      DEBUGINFOD_URLS=http://127.0.0.1:$port debuginfod-find debuginfo $id >&2 && break; sleep 0.1
    done
    grep -q 'started http server' log || { cat log >&2; exit 1; }
    rm -rf cache; unspool unwind core --format json | head -1; test ! -e cache || exit 1
    export DEBUGINFOD_URLS=http://127.0.0.1:$port
    unspool unwind core --format json | head -1
    rm crash; unspool unwind core --format json | head -1)sh");
  std::vector<std::string> names;
  for (const SeenStack& stack : unwound.stacks) names.push_back(stack.frames.at(0).function);
  EXPECT_THAT(names, ElementsAre("", "crash", "crash"));
}

class Stubs : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Stubs, each_target(), target_name);

TEST_P(Stubs, AreNamedAsObjdumpNamesThem) {
  for (const char* flags : {"-z lazy", "-z now -no-pie"}) {
    build(GetParam(), "busy.c", fmt::format("{} -o busy", flags));
    const Binary binary(map_file(scratch("busy")));
    CodeReader reader(binary);
    const std::string listed =
        must_run(GetParam().gnu +
                 R"(objdump -d busy | sed -n 's/^\([0-9a-f]*\) <\([a-z_]*\)@plt>:/\1 \2/p')");
    ASSERT_THAT(listed, HasSubstr("qsort"));
    for (const llvm::StringRef line : llvm::split(llvm::StringRef(listed).rtrim(), '\n')) {
      const auto [start, name] = line.split(' ');
      for (const unsigned offset : {0, 4}) {
        const auto stub = reader.stub_at(*parse_hex(start) + offset);
        EXPECT_EQ(stub ? stub->import->symbol : "", name.str()) << flags;
      }
    }
  }
}

}  // namespace
}  // namespace unspool::test
