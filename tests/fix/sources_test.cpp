// Which files `fix` edits, how it assembles them, and how its edits are handed over.
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Fix, EditsAnIncludedFileOnlyIfAskedAndKeepsLineEnds) {
  const std::string macro = ".macro both\r\n\tpush %rax\r\n\tpop %rax\r\n.endm\r\n";
  write_file("both.inc", macro);
  write_file("a.s", ".include \"both.inc\"\r\n.globl f\r\nf:\r\n\tboth\r\n\tret");
  EXPECT_THAT(run("unspool fix a.s --in-place").err, HasSubstr("--edit"));
  EXPECT_EQ(read_file("both.inc"), macro);
  must_run("unspool fix a.s --edit both.inc | git apply 2>&1");
  EXPECT_THAT(read_file("both.inc"), HasSubstr("push %rax\r\n\t.cfi_adjust_cfa_offset 8\r\n"));
  EXPECT_THAT(read_file("a.s"), testing::EndsWith("\tret\r\n\t.cfi_endproc"));
}

void write_shared_macros() {
  write_file("asm.h", R"(
  .macro function name
      .globl \name
  \name:
  .endm
  .macro endfunc
      ret
  .endm
  .macro with op, undo
      \op %rax
      \undo %rax
  .endm
  )");
  write_file("a.S", "#include \"asm.h\"\nfunction a\n nop\nendfunc\n");
}

TEST(Fix, AMacroThatSourcesShareIsEditedOnceForAll) {
  write_shared_macros();
  write_file("b.S", "#include \"asm.h\"\nfunction b\n push %rax\n pop %rax\nendfunc\n");
  const auto results = unspool_json("fix a.S b.S ./a.S --edit asm.h --in-place");
  ASSERT_EQ(results.size(), 2);
  for (const auto& result : results) EXPECT_EQ(number_at(result, "fixed"), 1);
  EXPECT_EQ(must_run("grep -c 'cfi_.*proc' asm.h a.S b.S"), "asm.h:2\na.S:0\nb.S:0\n");
  must_run("gcc -c a.S b.S && unspool check a.o b.o --fail-on no-cfi,unproven");
}

TEST(Fix, ASharedMacroGivesNoRowsToAFunctionThatIsLeftInAnotherSource) {
  write_shared_macros();
  write_file("b.S", R"(#include "asm.h"
    function b
      with push, pop
    endfunc
    function c
      with inc, dec
    endfunc
  )");
  EXPECT_EQ(run("unspool fix a.S b.S --edit asm.h --in-place").exit, 1);
  EXPECT_THAT(must_run("gcc -c a.S b.S && unspool check a.o b.o"),
              HasSubstr("2 functions: 2 proved, 0 wrong"));
}

TEST(Fix, SuitsEachWayInWhichTheBuildAssemblesASource) {
  write_file("a.S", R"(.globl f
  f:
  #ifdef BIG
      push %rax
      pop %rax
  #endif
      ret
  )");
  write_file("compile_commands.json", R"([{"file": "a.S", "command": "gcc -c a.S"},
                                          {"file": "a.S", "command": "gcc -DBIG -c a.S"}])");
  must_run("unspool fix a.S -p . --in-place && gcc -DBIG -c a.S && unspool check a.o");
}

TEST(Fix, NamesALineThatMovesTheStackOnlyWithOtherOptions) {
  write_file("a.S", R"(.globl f
  f:  inc %eax
  #ifdef BIG
      mov 8(%rsp), %rax
      sub $8, %rsp
      add $8, %rsp
  #endif
      ret
  )");
  EXPECT_THAT(run("unspool fix a.S").err, HasSubstr("a.S:5: note: f: this line seems to move"));
  EXPECT_THAT(run("unspool fix a.S -- cc -DBIG").err, testing::Not(HasSubstr("note")));
}

TEST(Fix, APatchForAFileAboveTheWorkingDirectorySaysWhereItApplies) {
  write_file("a.s", ".globl f\nf:\n ret\n");
  const Ran ran = run("mkdir build && cd build && unspool fix ../a.s");
  EXPECT_THAT(ran.out, testing::StartsWith("--- a/a.s\n"));
  EXPECT_THAT(ran.err, HasSubstr("apply the patch in "));
}

TEST(Fix, SaysWhatIsWrongWithItsArguments) {
  write_file("a.s", "ret\n");
  write_file("a.inc", "ret\n");
  EXPECT_THAT(run("unspool fix a.inc").err, HasSubstr("-x assembler-with-cpp"));
  EXPECT_THAT(run("unspool fix a.s -- as").err, HasSubstr("name the gcc or clang"));
  EXPECT_THAT(run("unspool fix a.s --edit nowhere").err, HasSubstr("nowhere: no such file"));
}

TEST(Fix, TakesTheBuildsCommandAndWritesNoneOfItsFiles) {
  must_run("mkdir -p build include");
  write_file("include/size.h", "#define SIZE 24\n");
  write_file("a.S", "#include <size.h>\n.globl f\nf:\n sub $SIZE, %rsp\n add $SIZE, %rsp\n ret\n");
  write_file("build/compile_commands.json", fmt::format(R"([{{"directory": "{}", "file": "../a.S",
               "command": "clang -Werror -I../include -MD -MF a.d -o a.o -c ../a.S"}}])",
                                                        scratch("build")));
  EXPECT_THAT(must_run("unspool fix a.S -p build"), HasSubstr("+ .cfi_adjust_cfa_offset SIZE\n"));
  EXPECT_EQ(must_run("ls build"), "compile_commands.json\n");
}

TEST(Fix, RefusesCommandsThatNestWithoutEnd) {
  write_file("a.s", "");
  write_file("deep.json", R"(["\"]", )" + std::string(1 << 20, '['));
  EXPECT_THAT(run("unspool fix a.s -p deep.json").err, HasSubstr("deep.json: it nests more than"));
  write_file("flat.json", R"([{"file": "a.s", "note": "\")" + std::string(99, '[') + R"("}])");
  must_run("unspool fix a.s -p flat.json");
}

TEST(Fix, SaysWhatItCannotEdit) {
  write_file("a.asm", "f: ret\n");
  write_file("b.c", R"(void f(void) { __asm__("push %rax; nop; pop %rax"); })");
  write_file("c.s", "nonsense\n");
  const Ran ran = run("unspool fix a.asm b.c c.s -- cc -O2");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err,
              AllOf(HasSubstr("NASM"), HasSubstr("inline assembly"), HasSubstr("c.s:1: Error")));
}

TEST(Fix, SarifCarriesTheEditOfAFinding) {
  write_file("a.s", "f: .cfi_startproc\n push %rax\n call abort\n .cfi_endproc\n");
  must_run("gcc -g -c a.s");
  EXPECT_THAT(run("unspool check a.o --format sarif").out,
              AllOf(HasSubstr("`unspool fix "), HasSubstr(R"("startLine":3)"),
                    HasSubstr(R"("insertedContent":{"text":"\t.cfi_adjust_cfa_offset 8\n"})")));
}

TEST(Fix, TheEditInSarifComesAfterTheDirectiveThatItAmends) {
  write_file(
      "a.s",
      "f: .cfi_startproc\n push %rax\n .cfi_def_cfa_offset 24\n call abort\n .cfi_endproc\n");
  must_run("gcc -g -c a.s");
  EXPECT_THAT(run("unspool check a.o --format sarif").out,
              AllOf(HasSubstr(R"("startLine":4)"), HasSubstr(R"(.cfi_adjust_cfa_offset -8\n")")));
}

}  // namespace
}  // namespace unspool::test
