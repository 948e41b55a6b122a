// Debug information only adds names and lines, so no damage to it may stop a check.
#include <random>

#include "formats/elf/source_lines.h"
#include "fuzz/elf_builder.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

void link_faulty(const std::string& flags) {
  write_file("f.c",
             "static inline void push(void) { __asm__ volatile(\"push %rax; pop %rax\"); } "
             "void f(void) { push(); }\nint g(int a) { return a + 1; }");
  must_run("gcc -O2 -shared -nostdlib -fPIC -ffunction-sections f.c -o a.so " + flags);
}

TEST(DebugInfo, AnySectionMayBeMissing) {
  link_faulty("-g");
  for (const char* name : {"abbrev", "aranges", "info", "line", "line_str", "rnglists", "str"}) {
    EXPECT_EQ(run(fmt::format("objcopy -R .debug_{} a.so b.so && unspool check b.so", name)).exit,
              1)
        << name;
  }
}

TEST(DebugInfo, ASplitFileThatIsAPipeIsNotWaitedFor) {
  link_faulty("-g -gsplit-dwarf");
  const Ran ran =
      run("for f in *.dwo; do rm $f && mkfifo $f a.so.dwp; done; timeout 20 unspool check a.so");
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.out, testing::HasSubstr("f.c:1"));
}

// Each way to keep entries outside the binary: a command that makes a.so, and the other file.
struct Elsewhere {
  const char* command;
  const char* file;
};

class OtherFile : public testing::TestWithParam<Elsewhere> {
 protected:
  void SetUp() override {
    write_file("f.cc", R"(struct Shared { int first, second, third, fourth;
        static int inner(volatile int* p) { return *p + 1; }
        static int outer(volatile int* p) { return inner(p) * 3; } } shared;
      extern "C" int f(volatile int* p) { return p[1] ? Shared::outer(p) : p[2] / p[3]; })");
    must_run(std::string("F='-O2 -shared -nostdlib -fPIC -ffunction-sections f.cc -o a.so'; ") +
             GetParam().command);
  }

  // The deepest chain in `f`.
  static std::string chain(const DebugSearch& search = {}) {
    const Binary binary(map_file(scratch("a.so")), search);
    SourceLines lines(binary, search);
    std::string deepest;
    const Range f = binary.find_symbols("f").at(0).range;
    for (Address address = f.begin; address < f.end; ++address) {
      std::string text;
      for (const Inlining& each : lines.inlined_at(address))
        text += fmt::format("{}:{} ", each.function, each.call ? each.call->line : 0);
      if (text.size() > deepest.size()) deepest = text;
    }
    return deepest + lines.unit_at(f.begin).value_or(SourceUnit()).name;
  }
  static constexpr const char* kChain = "_ZN6Shared5innerEPVi:3 _ZN6Shared5outerEPVi:4 f.cc";
};

INSTANTIATE_TEST_SUITE_P(
    All, OtherFile,
    testing::Values(
        Elsewhere{"g++ -g -gsplit-dwarf $F", "a.so-f.dwo"},
        Elsewhere{"g++ -gdwarf-4 -gsplit-dwarf $F", "a.so-f.dwo"},
        Elsewhere{"clang++ -g -gsplit-dwarf $F && llvm-dwp *.dwo -o a.so.dwp && rm *.dwo",
                  "a.so.dwp"},
        Elsewhere{"g++ -gdwarf-4 $F && cp a.so b.so && dwz -m shared a.so b.so", "shared"},
        Elsewhere{"g++ -g $F && cp a.so b.so && dwz -m shared a.so b.so", "shared"}));

TEST_P(OtherFile, HasTheInlinedCallsUnlessItIsOfAnotherBuild) {
  EXPECT_EQ(chain(), kChain);
  const std::string stale = read_file(GetParam().file);
  must_run(
      "sed -i 's/inner/other/g; s/+ 1/+ 2/' f.cc && F='-O2 -shared -nostdlib -fPIC f.cc -o a.so' "
      "&& " +
      std::string(GetParam().command));
  write_file(GetParam().file, stale);
  EXPECT_THAT(chain(), testing::Not(testing::HasSubstr("inner")));
}

TEST_P(OtherFile, MayHaveAnyByteWrong) {
  static std::string bytes;
  const std::string whole = read_file(GetParam().file);
  const DebugSearch search{.file = "", .roots = {}, .open = [](const std::string& /*path*/) {
                             return fuzz::file_in_memory(bytes);
                           }};
  size_t unharmed = 0;
  for (size_t offset = 0; offset < whole.size(); ++offset) {
    for (const int value : {0, 0xff, whole[offset] + 1}) {
      bytes = whole;
      bytes[offset] = static_cast<char>(value);
      unharmed += chain(search) == kChain ? 1 : 0;
    }
  }
  EXPECT_GT(unharmed, 0);
  EXPECT_LT(unharmed, 3 * whole.size());
}

TEST(DebugInfo, AnyByteMayBeWrong) {
  std::mt19937 random(1);
  for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
    link_faulty(version);
    const Binary whole(map_file(scratch("a.so")));
    const Address f = address_of(whole, "f");
    ASSERT_EQ(SourceLines(whole).at(f).value().line, 1);
    size_t answered = 0;
    for (const Section& section : whole.elf().sections()) {
      if (!section.name.starts_with(".debug_")) continue;
      const size_t start = section.bytes.data() - whole.elf().file().bytes.data();
      for (size_t offset = start; offset < start + section.bytes.size(); ++offset) {
        for (const unsigned value : {0U, 0xffU, static_cast<unsigned>(random() % 0x30)}) {
          std::string bytes(as_text(whole.elf().file().bytes));
          bytes[offset] = static_cast<char>(value);
          const Binary damaged(fuzz::file_in_memory(bytes), {.file = "", .roots = {}});
          SourceLines lines(damaged);
          answered += lines.at(f).has_value() && lines.unit_at(f).has_value() &&
                              !lines.inlined_at(f).empty()
                          ? 1
                          : 0;
        }
      }
    }
    EXPECT_GT(answered, 0);
  }
}

}  // namespace
}  // namespace unspool::test
