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

TEST(DebugInfo, ASplitFileIsNeverOpened) {
  link_faulty("-g -gsplit-dwarf");
  const Ran ran =
      run("for f in *.dwo; do rm $f && mkfifo $f a.so.dwp; done; timeout 20 unspool check a.so");
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.out, testing::HasSubstr("f.c:1"));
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
