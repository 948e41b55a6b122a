// The directives that `fix` writes, and where it puts them.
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

TEST(Fix, FindsTheCfaInTheSlotWhereARealignedFrameKeepsIt) {
  expect_fix(R"(
     .globl f
 f:
+    .cfi_startproc
     mov %rsp, %rax
+    .cfi_def_cfa_register %rax
     sub $64, %rsp
     and $-32, %rsp
     mov %rax, 8(%rsp)
+    .cfi_escape 0xf, 0x5, 0x77, 0x8, 0x6, 0x23, 0x8 /* cfa = [rsp+8]+8 */
     inc %edi
     xor %eax, %eax
     mov 8(%rsp), %rsp
+    .cfi_def_cfa %rsp, 8
     ret
+    .cfi_endproc)");
}

TEST(Fix, AddsBackTheAmountThatAlignedTheStack) {
  expect_fix(R"(
     .globl f
 f:
+    .cfi_startproc
     mov %rsp, %r11
     and $31, %r11
     sub %r11, %rsp
+    .cfi_escape 0xf, 0x8, 0x77, 0x8, 0x7b, 0x0, 0x11, 0x1, 0x1e, 0x22 /* cfa = rsp+8+1*r11 */
     mov %r11, -8(%rsp)
+    .cfi_escape 0xf, 0x8, 0x77, 0x78, 0x6, 0x23, 0x8, 0x77, 0x0, 0x22 /* cfa = rsp+[rsp-8]+8 */
     xor %r11d, %r11d
     mov -8(%rsp), %r11
     add %r11, %rsp
+    .cfi_def_cfa %rsp, 8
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

TEST(Fix, CallsAWrapperAsItIsDefined) {
  expect_fix(R"(
 #define CFI_STARTPROC() .cfi_startproc
 #define CFI_ENDPROC .cfi_endproc
 #define CFI_ADJUST_CFA_OFFSET .cfi_adjust_cfa_offset
 #define CFI_REL_OFFSET(reg, offset) .cfi_rel_offset reg, offset
     .globl f
 f:
+    CFI_STARTPROC()
     push %rbx
+    CFI_ADJUST_CFA_OFFSET 8
+    CFI_REL_OFFSET(%rbx, 0)
     xor %ebx, %ebx
     pop %rbx
+    CFI_ADJUST_CFA_OFFSET -8
     ret
+    CFI_ENDPROC)");
}

TEST(Fix, ASecondEntryDoesNotSplitAFunction) {
  expect_fix(R"(
     .type f, @function
 f:
+    .cfi_startproc
     inc %edi
 inner:
     ret
+    .cfi_endproc
     .size f, .-f
     .globl f, g
 g:
+    .cfi_startproc
     call inner
     ret
+    .cfi_endproc)");
}

TEST(Fix, AHelperEndsInTheMacroThatEndsTheOtherFunctions) {
  expect_fix(R"(
 .macro function name
     .globl \name
 \name:
+    .cfi_startproc
 .endm
 .macro endfunc
     ret
+    .cfi_endproc
 .endm
     function f
     endfunc
     function g
     call helper
     ret
+    .cfi_endproc
 helper:
+    .cfi_startproc
     inc %eax
     endfunc)");
}

TEST(Fix, AFunctionThatAMacroStartsEndsUnderTheSameCondition) {
  expect_fix(R"(
 .macro function name
     .globl \name
 \name:
+    .cfi_startproc
 .endm
 #ifndef PORTABLE
     function f
     ret
+    .cfi_endproc
 #endif
 )");
}

TEST(Fix, EndsTheStackBeforeAStatementThatLosesTheReturnAddress) {
  expect_fix(R"(
     .globl f
     .type f, @function
 f:
+    .cfi_startproc
     sd ra, 0(a0)
+    .cfi_undefined ra
     call g
     unimp
+    .cfi_endproc
     .size f, .-f)",
             "-- riscv64-linux-gnu-gcc", 1);
}

TEST(Fix, TheStackGoesOnAfterAnInstructionThatNoRuleSuits) {
  expect_fix(R"(
     .globl f
     .type f, %function
 f:
+    .cfi_sections .debug_frame
+    .cfi_startproc
     push {r0, lr}
+    .cfi_adjust_cfa_offset 8
+    .cfi_rel_offset lr, 4
     movs lr, r0
     addeq sp, sp, #4
+    .cfi_undefined lr
     beq 1f
+    .cfi_rel_offset lr, 4
     add sp, sp, #4
+    .cfi_adjust_cfa_offset -4
 1:  pop {pc}
+    .cfi_endproc
     .size f, .-f)",
             "-- arm-linux-gnueabihf-gcc -marm", 1);
}

TEST(Fix, AnEarlyExitInAMacroSuitsLlvmsAssembler) {
  write_file("a.S", R"(
  .macro function name, size
      .globl \name
  \name:
      sub $\size, %rsp
      jz 1f
      add $\size, %rsp
      ret
  1:  nop
      add $\size, %rsp
      ret
  .endm
      function f, 24
      function g, 24
  )");
  must_run("unspool fix a.S --in-place && clang-19 -c a.S && unspool check a.o --fail-on no-cfi");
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

TEST(Fix, GivesNoRowsToATableThatCodePointsInto) {
  expect_fix(R"(
 table:
     .word 0x3f5db3d7, 0x3f5db3d7
     .word 0x3f000000, 0x3f000000
     .word 0x3f7c1c5c, 0x3e31d0d4
     .globl f
     .type f, %function
 f:
+    .cfi_sections .debug_frame
+    .cfi_startproc
     adr r0, table + 8
     bx lr
+    .cfi_endproc)",
             "-- arm-linux-gnueabihf-gcc -marm");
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
