// What people type or paste, and what they are told when it is not right.
#include "base/text.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// Returns the address of `g`.
Address link_library() {
  write_file("a.c",
             "int add(int a) { return a + 1; } int g(int a) { volatile int b[9] = {a}; "
             "return b[1] + b[2] + b[3]; }");
  must_run("gcc -shared -fPIC a.c -o liba.so.1");
  return address_of(Binary(map_file(scratch("liba.so.1"))), "g");
}

TEST(Addresses, AreReadAsOtherToolsPrintThem) {
  const Address meant = link_library() + 18;
  for (const char* form : {"g+18",
                           "{1:#x} <g+18>: call 0x10 <add+4>",
                           "g+0x12",
                           "g + 18",
                           "<g+18>",
                           "<g@@Base+0x12>:",
                           "g+0x12/0x40",
                           "{0:x}",
                           "0X{0:X}",
                           "*{0:#x}",
                           "{0:#x},",
                           "  {0:x}:\t55\tpush %rbp",
                           "{0:016x} <g+0x12>:",
                           "[<{0:016x}>]",
                           "=> {1:#x} <g+18>:\tmov 0x8(%rsp),%eax",
                           "{0:#018x} <+18>:\tret",
                           "g + 18 in section .text of /lib/liba.so.1",
                           "#1  {0:#018x} in g (a=1) at a.c:1",
                           "./liba.so.1(g+0x12) [{1:#x}]",
                           "/lib/liba.so.1(+{0:#x})[{1:#x}]",
                           "#3 {1:#x} in g(int) (/lib/liba.so.1+{0:#x}) (BuildId: 12ab)",
                           "liba.so+{0:#x}",
                           "#0  {1:#x} g (liba.so.1 + {0:#x})",
                           "#00 pc {0:08x}  /lib/liba.so (g+18)",
                           "{1:x} g+0x12 (/lib/liba.so.1)"}) {
    write_file("line", fmt::format(fmt::runtime(form), meant, meant + 0x7f00'0000'0000));
    const Ran ran = run("unspool lookup liba.so.1 <line");
    EXPECT_THAT(ran.out, testing::StartsWith(hex(meant) + " ")) << form;
    EXPECT_EQ(ran.err, "") << form;
  }
}

TEST(Addresses, ANameThatLooksLikeANumberIsAName) {
  link_library();
  EXPECT_EQ(must_run("unspool lookup liba.so.1 add"), must_run("unspool lookup liba.so.1 add+0"));
  EXPECT_EQ(must_run("unspool lookup liba.so.1 0xadd"), "0xadd  none\n");
  EXPECT_THAT(run("unspool compile liba.so.1 -o table; unspool lookup table add").err,
              HasSubstr("read as 0xadd"));
}

TEST(Addresses, OfAnotherModuleOrOfAProcessDrawAMessage) {
  link_library();
  const Ran other = run("unspool lookup liba.so.1 '/lib/libc.so.6(+0x1100)[0x7f0000001100]'");
  EXPECT_EQ(other.exit, 2);
  EXPECT_THAT(other.err, HasSubstr("is in /lib/libc.so.6"));
  EXPECT_EQ(run("unspool lookup liba.so.1 '0x1100 0x1104'").exit, 2);
  EXPECT_THAT(run("unspool lookup liba.so.1 '0x7f0000001fff <g+1>'").err,
              HasSubstr("another build"));
  EXPECT_THAT(run("unspool lookup liba.so.1 0x7f0000001100").err, HasSubstr("loaded at"));
}

TEST(Text, InUtf16IsNamed) {
  link_library();
  for (const char* encoding : {"UTF-16", "UTF-16LE", "UTF-16BE"}) {
    must_run(fmt::format("echo 0x1000 | iconv -t {} >wide", encoding));
    for (const std::string command : {"lookup liba.so.1 <wide", "check liba.so.1 --baseline wide",
                                      "unwind liba.so.1 --runtime ./wide"}) {
      const Ran ran = run("unspool " + command);
      EXPECT_EQ(ran.exit, 2) << command;
      EXPECT_THAT(ran.err, HasSubstr("UTF-16")) << command;
    }
  }
}

TEST(CommandLine, SuggestsWhatWasMeant) {
  for (const auto& [typed, meant] : {std::pair("chekc a.so", "check"),
                                     {"-j 2 comp a.so", "compile"},
                                     {"help lokup", "lookup"},
                                     {"check a.so --base-line x", "--baseline"}}) {
    const Ran ran = run(fmt::format("unspool {}", typed));
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr(fmt::format("did you mean `{}`?", meant)));
  }
}

TEST(CommandLine, HelpIsACommand) {
  EXPECT_EQ(must_run("unspool help check"), must_run("unspool check --help"));
  EXPECT_THAT(must_run("unspool help"), HasSubstr("budget"));
}

TEST(CommandLine, ALimitThatCannotBePassedIsRefused) {
  EXPECT_EQ(run("unspool budget /bin/true --max-insns-per-frame nan").exit, 2);
}

}  // namespace
}  // namespace unspool::test
