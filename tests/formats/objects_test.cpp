#include <filesystem>

#include "base/text.h"
#include "formats/object/linked_objects.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Each finding as "verdict cause register function", which an object and its linked form share.
std::vector<std::string> verdicts_in(const std::string& input) {
  std::vector<std::string> verdicts;
  for (const auto& report : unspool_json("check " + input)) {
    for (const auto& finding : objects_at(report, "findings")) {
      if (text_at(finding, "origin") == "linker") continue;
      verdicts.push_back(fmt::format("{} {} {} {}", text_at(finding, "verdict"),
                                     text_at(finding, "cause"),
                                     finding.getString("register").value_or("").str(),
                                     finding.getString("function").value_or("").str()));
    }
  }
  std::ranges::sort(verdicts);
  return verdicts;
}

double total_of(const std::vector<llvm::json::Object>& reports, const char* key) {
  double total = 0;
  for (const auto& report : reports) total += number_at(object_at(report, "summary"), key);
  return total;
}

class Objects : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Objects, each_target(), target_name);

TEST_P(Objects, EachCorpusCaseHasTheVerdictsOfItsLinkedForm) {
  for (const auto& entry :
       std::filesystem::directory_iterator(source_path("corpus/cfi/" + GetParam().name))) {
    SCOPED_TRACE(entry.path().filename());
    must_run(
        fmt::format("{0}gcc -c {1} -o case.o && ld.lld --eh-frame-hdr -shared case.o -o case.so",
                    GetParam().gnu, entry.path().string()));
    EXPECT_EQ(verdicts_in("case.o"), verdicts_in("case.so"));
  }
}

TEST_P(Objects, CompiledCodeWithTablesAndLandingPadsHasTheVerdictsOfItsLinkedForm) {
  must_run(fmt::format(R"(flags='-c -O2 -w -fPIC -ffunction-sections -gz -g'
    clang-19 --target={} $flags {} && {}gcc $flags -fasynchronous-unwind-tables {} &&
    ld.lld --eh-frame-hdr -shared catch.o frames.o -o linked)",
                       GetParam().triple, source_path("fuzz/samples/catch.cc"), GetParam().gnu,
                       source_path("corpus/programs/frames.c")));
  EXPECT_GT(total_of(unspool_json("check catch.o frames.o"), "proved"), 5);
  EXPECT_EQ(verdicts_in("catch.o frames.o"), verdicts_in("linked"));
}

// The oracle for each kind of relocation is the linker, told to put the sections where we did.
TEST_P(Objects, CodeIsRelocatedAsTheLinkerRelocatesIt) {
  write_file("a.c", R"(int table[64] = {1}; static const short small[] = {1, 2, 3, 4}; long big = 2;
    __attribute__((noinline, section(".far"))) int far(int n) { return table[n] + small[n & 3] + big++; }
    int near(int n) { table[5] = n; return n ? far(n) + 1 : far(n + 2); })");
  must_run(fmt::format("{}gcc -O2 -fno-pic -fno-section-anchors -c a.c", GetParam().gnu));
  const Binary object(map_file(scratch("a.o")), {}, Accept::objects);
  const LinkedObjects::Member& member = object.objects()->members()[0];
  std::string script;
  for (const Section& section : object.elf().sections()) {
    if (section.range.begin != 0)
      script += fmt::format("{0} {1:#x} : {{ *({0}) }}\n", section.name, section.range.begin);
  }
  write_file("script", "SECTIONS {\n" + script + "}");
  must_run("ld.lld --no-relax -e 0 -T script --unresolved-symbols=ignore-all a.o -o linked");
  const Binary linked(map_file(scratch("linked")));
  for (const Range range : object.objects()->code_sections()) {
    const Bytes ours = object.code_at(range.begin);
    EXPECT_EQ(to_hex(ours), to_hex(linked.code_at(range.begin).first(range.size())));
  }
  EXPECT_NE(to_hex(object.code()[0].bytes), to_hex(member.object.sections()[1].bytes));
}

TEST_P(Objects, NearlyAllOfLibcIsDecided) {
  const auto members = unspool_json("check " + GetParam().libraries + "libc.a");
  EXPECT_GT(members.size(), 1000);
  EXPECT_LT(total_of(members, "unproven"), total_of(members, "functions") / 100);
}

constexpr const char* kTwoSections = R"(
      .text
      .globl  f
      .type   f, @function
  f:  .cfi_startproc
      ret
      .cfi_endproc
      .section .text.g, "ax"
      nop
      .type   g, @function
  g:  .cfi_startproc
      push    %rbx
      call    abort
      .cfi_endproc
      .size   g, .-g
)";

TEST(Object, AddressesAreOffsetsIntoSections) {
  write_file("a.s", kTwoSections);
  must_run("gcc -g -c a.s");
  const auto finding = objects_at(unspool_json("check a.o").at(0), "findings").at(0);
  EXPECT_EQ(text_at(finding, "section"), ".text.g");
  EXPECT_EQ(text_at(finding, "address"), "0x2");
  EXPECT_EQ(text_at(finding, "function_start"), "0x1");
  EXPECT_THAT(run("unspool check a.o").out,
              AllOf(HasSubstr("g+0x1 (a.s:12)"), HasSubstr("> 2  callq abort")));
  EXPECT_EQ(must_run("unspool lookup a.o 0 g+1 .text.g+0 | cut -d' ' -f1,3"),
            ".text+0x0 cfa=rsp+8\n.text.g+0x2 cfa=rsp+8\n.text.g+0x0 none\n");
  EXPECT_EQ(text_at(unspool_json("dump a.o --function g").at(0), "end"), "0x7");
  EXPECT_THAT(run("unspool lookup a.o 40").err, HasSubstr("past the end of its section"));
}

TEST(Archive, ACalleeInAnotherMemberIsSeen) {
  write_file("caller_with_a_long_name.s", R"(
      .globl f
  f:  .cfi_startproc
      push %rax
      .cfi_adjust_cfa_offset 8
      call pops
      ret
      .cfi_endproc
  )");
  write_file("callee.s", ".globl pops\npops: .cfi_startproc\n ret $8\n .cfi_endproc\n");
  must_run(R"(gcc -c caller*.s callee.s && mkdir out && ar rc out/a.a caller*.o callee.o
    ar rcT out/thin.a caller*.o callee.o && llvm-ar --format=bsd rc out/bsd.a caller*.o callee.o)");
  const auto members = unspool_json("check out");
  ASSERT_EQ(members.size(), 6);
  for (size_t i = 0; i < members.size(); i += 2) {
    EXPECT_THAT(text_at(members[i], "member"), HasSubstr("caller_with_a_long_name.o"));
    EXPECT_EQ(text_at(objects_at(members[i], "findings").at(0), "actual"), "rsp+8");
  }
}

TEST(Archive, ABadMemberIsNamedAndCostsNoOther) {
  write_file("a.s", kTwoSections);
  must_run(R"(gcc -c a.s && head -c 300 a.o >short.o && echo 'int f(void) { return 1; }' >c.c
    clang -flto -c c.c -o bitcode.o && gcc -flto -c c.c -o slim.o && ar rcS a.a short.o bitcode.o a.o)");
  const Ran ran = run("unspool check a.a");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("a.a(short.o): "),
                             HasSubstr("skipped a.a(bitcode.o): is LLVM bitcode")));
  EXPECT_THAT(ran.out, HasSubstr("a.a(a.o): error: wrong CFA"));
  EXPECT_THAT(run("unspool check slim.o").err, HasSubstr("-ffat-lto-objects"));
}

TEST(Archive, ADamagedTableCostsOnlyItsOwnMember) {
  write_file("a.s", kTwoSections);
  // A CIE of an unknown version, and a record whose length runs into the next member's.
  for (const std::string table : {"12, 0, 99, 0, 12, 20, 0, 1", "12, 0, 0x78010001, 16, 64, 20"}) {
    write_file("bad.s", "ret\n.section .eh_frame, \"a\"\n.long " + table + "\n");
    must_run("gcc -c a.s bad.s && rm -f a.a && ar rc a.a bad.o a.o");
    const Ran ran = run("unspool check a.a");
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr("a.a(bad.o): corrupt"));
    EXPECT_THAT(ran.out, HasSubstr("a.a(a.o): error: wrong CFA"));
  }
}

TEST(Archive, HasTheExtensionsOfAllItsMembers) {
  write_file("plain.s", "f: .cfi_startproc\n ret\n .cfi_endproc\n");
  write_file("pushes.c", "void g(void); void h(void) { g(); g(); }");
  must_run(
      R"(cc='clang-19 --target=riscv64-linux-gnu -mabi=lp64 -fasynchronous-unwind-tables -Os -c'
    $cc -march=rv64ima plain.s && $cc -march=rv64ima_zcmp pushes.c && ar rc a.a plain.o pushes.o)");
  EXPECT_THAT(must_run("unspool dump --disassemble --function h a.a"), HasSubstr("cm.push"));
}

TEST(Object, AKernelModuleWithOrcIsToldSo) {
  write_file("m.s", "f: ret\n .section .orc_unwind, \"a\"\n .long 0, 0\n");
  must_run("gcc -c m.s -o m.ko");
  EXPECT_THAT(run("unspool check m.ko").err, HasSubstr("ORC tables in place of CFI"));
}

TEST(Object, AnImportThatNeverReturnsIsKnownByName) {
  write_file("a.s", R"(
      .globl f
      .type f, @function
  f:  jz 1f
      ret
  1:  push %rax
      call abort
      push %rbx
      .size f, .-f
  )");
  must_run("gcc -c a.s");
  std::vector<std::string> rows;
  for (const auto& row : unspool_json("lookup --repair a.o f+4 f+9"))
    rows.push_back(text_at(row, "kind"));
  EXPECT_THAT(rows, ElementsAre("rule", "none"));
}

}  // namespace
}  // namespace unspool::test
