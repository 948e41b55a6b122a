#include <filesystem>

#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// In `marked`, a line that starts with "+" is one that fix should add, and with "-" remove.
void expect_fix(std::string_view marked, const std::string& options = "", int exit = 0) {
  std::string before;
  std::string after;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(marked).drop_front(), '\n')) {
    const std::string text = line.substr(1).str() + "\n";
    if (!line.starts_with("+")) before += text;
    if (!line.starts_with("-")) after += text;
  }
  write_file("a.S", before);
  const Ran ran = run("unspool fix a.S " + options + " >a.diff");
  EXPECT_EQ(ran.exit, exit) << ran.err;
  EXPECT_EQ(read_file("a.S"), before);
  must_run("patch -p1 <a.diff");
  EXPECT_EQ(read_file("a.S"), after);
  EXPECT_EQ(run("unspool fix a.S " + options).out, "");
}

TEST(Fix, MovesTheCfaToTheFramePointerAndRemembersAroundAnEarlyExit) {
  expect_fix(R"(
     .intel_syntax noprefix
     .globl f
 f:
+    .cfi_startproc
     push rbp
+    .cfi_adjust_cfa_offset 8
+    .cfi_rel_offset rbp, 0
     mov rbp, rsp
+    .cfi_def_cfa_register rbp
     test edi, edi
     jz 1f
+    .cfi_remember_state
     pop rbp
+    .cfi_def_cfa rsp, 8
     ret
 1:
+    .cfi_restore_state
     and rsp, -32
     leave
+    .cfi_def_cfa rsp, 8
     ret
+    .cfi_endproc)");
}

TEST(Fix, KeepsRightDirectivesAndMendsARunOfRelativeOnesOnce) {
  expect_fix(R"(
 f:  .cfi_startproc
     push %rax
+    .cfi_adjust_cfa_offset 8
     push %rbx
     .cfi_adjust_cfa_offset 8
     .cfi_rel_offset %rbx, 0
     xor %ebx, %ebx
     pop %rbx
-    .cfi_adjust_cfa_offset -16
+    .cfi_adjust_cfa_offset -8
     pop %rax
     .cfi_adjust_cfa_offset -8
     ret
     .cfi_endproc)");
}

TEST(Fix, GoesInsideAMacroWhereItsUsesAgreeAndOtherwiseBesideTheUse) {
  expect_fix(R"(
 .macro enter_with reg, size
     push \reg
+    .cfi_adjust_cfa_offset 8
     sub $\size, %rsp
+    .cfi_adjust_cfa_offset \size
 .endm
 #define LEAVE(size, reg) \
     add $size, %rsp;     \
+    .cfi_adjust_cfa_offset -(size); \
-    pop reg
+    pop reg; .cfi_adjust_cfa_offset -8
     .globl f, g
 f:
+    .cfi_startproc
     enter_with %rbx, 16
+    .cfi_rel_offset %rbx, 16
     xor %ebx, %ebx
     LEAVE(16, %rbx)
     ret
+    .cfi_endproc
 g:
+    .cfi_startproc
     enter_with %r12, 32
+    .cfi_rel_offset %r12, 32
     xor %r12, %r12
     LEAVE(32, %r12)
     ret
+    .cfi_endproc)");
}

TEST(Fix, UsesTheProjectsOwnWrappers) {
  expect_fix(R"(
 #define cfi_adjust_cfa_offset(n) .cfi_adjust_cfa_offset n
 f:  .cfi_startproc
     push %rax
     cfi_adjust_cfa_offset (8)
     pop %rax
+    cfi_adjust_cfa_offset (-8)
     ret
     .cfi_endproc)");
}

TEST(Fix, NamesAMacroWhoseUsesConflictAndFixesTheRest) {
  expect_fix(R"(
 .macro with op, undo
     \op %rax
     \undo %rax
 .endm
     .globl f, g
 f:
     with push, pop
     ret
 g:
+    .cfi_startproc
     with inc, dec
     ret
+    .cfi_endproc)",
             "", 1);
  EXPECT_THAT(run("unspool fix a.S").err,
              AllOf(HasSubstr("a.S:2: left: f: "), HasSubstr("unspool patch")));
}

TEST(Fix, GivesNoRowsToDataOrToCodeThatIsEnteredWithAFrame) {
  write_file("a.s", R"(
      .globl table, finish
  table:
      .byte 0x53, 0x5b, 0xc3
      .type finish, @function
  finish:
      add $16, %rsp
      ret
      .size finish, .-finish
  )");
  const Ran ran = run("unspool fix a.s");
  EXPECT_EQ(ran.out, "");
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("finish: it is not known how"), Not(HasSubstr("table"))));
}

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

class FixOn : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, FixOn, each_target(), target_name);

// fix edits neither the directives of exidx nor .cfi_return_column.
TEST_P(FixOn, EachBadCaseOfTheCorpusIsMended) {
  must_run(fmt::format("cp {}/*.bad.s . && rm -f exidx* return_column*",
                       source_path("corpus/cfi/" + GetParam().name)));
  must_run(fmt::format(R"(unspool fix *.s --in-place -- {0}gcc && {0}gcc -c *.s &&
    unspool check *.o --fail-on no-cfi,unproven)",
                       GetParam().gnu));
}

TEST_P(FixOn, CompiledCodeGetsItsCfiBack) {
  for (const std::string& compiler :
       {GetParam().gnu + "gcc", "clang-19 --target=" + GetParam().triple}) {
    must_run(fmt::format(R"(set -e
      {0} -O2 -fPIC -S {1} -o - | grep -vE '\.(cfi_|fnstart|fnend|save|vsave|pad|setfp|cantunwind)' >a.s
      unspool fix a.s --in-place -- {0}
      {0} -c a.s && unspool check a.o --fail-on no-cfi,unproven)",
                         compiler, source_path("corpus/programs/frames.c")));
  }
}

}  // namespace
}  // namespace unspool::test
