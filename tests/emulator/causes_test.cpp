// One case for each reason why a row is neither proved nor wrong. Those about stack maps are in
// record_check_test.cpp.
#include "tests/support/findings.h"

namespace unspool::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

std::vector<std::string> in_f(const std::string& arch, const std::string& body) {
  return findings_in(arch, "f: .cfi_startproc\n" + body + "\n.cfi_endproc");
}

TEST(Cause, UnreachedCode) {
  EXPECT_THAT(in_f("x86_64", "ret; here: pop %rax; ret"), ElementsAre("unreached-code at here"));
}

TEST(Cause, IndirectJump) {
  EXPECT_THAT(in_f("x86_64", "push %rax; .cfi_def_cfa_offset 16; here: jmp *%rdi"),
              ElementsAre("indirect-jump at here"));
}

TEST(Cause, Undecodable) {
  EXPECT_THAT(in_f("aarch64", "mov x0, x1; here: .inst 0xffffffff"),
              ElementsAre("undecodable at here"));
}

TEST(Cause, LostValue) {
  EXPECT_THAT(in_f("x86_64", "movq %xmm0, %rbx; here: ret"), ElementsAre("lost-value at here"));
}

TEST(Cause, StackSwitch) {
  EXPECT_THAT(in_f("x86_64", "mov (%rdi), %rsp; here: ret"), ElementsAre("stack-switch at here"));
}

TEST(Cause, OpaqueRule) {
  // The CFA is rsp * rax.
  EXPECT_THAT(in_f("x86_64", "inc %eax; .cfi_escape 0x0f, 5, 0x77, 0, 0x70, 0, 0x1e; here: ret"),
              ElementsAre("opaque-rule at here"));
}

TEST(Cause, GuessedPath) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
    one:  ret
    two:  push %rax
    here: ud2
          .cfi_endproc
          .section .rodata
    table: .long one - table, two - table)"),
              ElementsAre("guessed-path at here"));
}

TEST(Cause, CalleePops) {
  // The return finds its address only if the callee pops a word, which none does on x86-64.
  EXPECT_THAT(
      in_f("x86_64",
           "push %rax; .cfi_def_cfa_offset 16; call *%rdi; .cfi_def_cfa_offset 8; here: ret"),
      ElementsAre("callee-pops at here"));
}

TEST(Cause, UnknownEntryState) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc; ret; .cfi_endproc
    part: .cfi_startproc; .cfi_def_cfa_offset 32
          add $8, %rsp; .cfi_def_cfa_offset 24
    here: ret
          .cfi_endproc)"),
              ElementsAre("unknown-entry-state at here"));
}

TEST(Cause, TooComplex) {
  EXPECT_THAT(in_f("x86_64", ".fill 2100000, 1, 0xfc; ret"), Contains("too-complex at f"));
}

TEST(Cause, NoRows) { EXPECT_THAT(findings_in("x86_64", "f: ret"), ElementsAre("no-rows at f")); }

TEST(Cause, CorruptEntry) {
  // DW_CFA_restore_state, with nothing remembered.
  EXPECT_THAT(in_f("x86_64", "inc %eax; .cfi_escape 0x0b; ret"), ElementsAre("corrupt-entry at f"));
}

TEST(Cause, BelowStackPointer) {
  EXPECT_THAT(in_f("i386", R"(
          push %ebx; .cfi_def_cfa_offset 8; .cfi_offset %ebx, -8
          pop %ebx; .cfi_def_cfa_offset 4
    here: ret)"),
              ElementsAre("below-stack-pointer at here"));
}

}  // namespace
}  // namespace unspool::test
