// Shapes of real code in which right rows look wrong, each beside the fault that it resembles.
#include "tests/support/findings.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(FalseAlarm, ABranchThatAwaitsItsRelocationLeavesTheFunction) {
  const auto with_offset = [](int offset) {
    return findings_in("i386", fmt::format(R"(
      f:    .cfi_startproc
            test %eax, %eax; .byte 0x0f, 0x84; .long -4
            push %eax; .cfi_def_cfa_offset 8
            .byte 0xe8; .long -4
            pop %eax; .cfi_def_cfa_offset {}
      here: .byte 0xe9; .long -4
            .cfi_endproc)",
                                           offset));
  };
  EXPECT_THAT(with_offset(4), IsEmpty());
  EXPECT_THAT(with_offset(8), ElementsAre("wrong at here: cfa esp+8 esp+4"));
}

TEST(FalseAlarm, AnUnseenCalleeMayPopAllItsArguments) {
  const auto then = [](const std::string& rest) {
    return findings_in("i386", R"(
      f:    .cfi_startproc
            sub $12, %esp; .cfi_def_cfa_offset 16
            call *%ecx
            )" + rest + "; .cfi_def_cfa_offset 4; ret; .cfi_endproc");
  };
  EXPECT_THAT(then(".cfi_def_cfa_offset 8; here: add $4, %esp"), IsEmpty());
  EXPECT_THAT(then(".cfi_def_cfa_offset 8; here: add $12, %esp"),
              ElementsAre("wrong at here: cfa esp+8 esp+16"));
  EXPECT_THAT(then("here: sub $8, %esp; next: add $12, %esp"),
              ElementsAre("wrong at here: cfa esp+16 esp+8"));
  EXPECT_THAT(then("here: sub $8, %esp; next: add $20, %esp"),
              ElementsAre("wrong at next: cfa esp+16 esp+24"));
}

TEST(FalseAlarm, TheRowForWhatACalleePoppedMayComeLate) {
  const auto with = [](const std::string& between) {
    return findings_in("i386", R"(
      f:    .cfi_startproc
            test %eax, %eax; jz 1f
            sub $16, %esp; .cfi_def_cfa_offset 20
            call *%ecx
      here: )" + between + R"(; .cfi_def_cfa_offset 12
      next: add $8, %esp; .cfi_def_cfa_offset 4
      1:    push %eax; .cfi_def_cfa_offset 8
            call pops; .cfi_def_cfa_offset 4
            ret
            .cfi_endproc
      pops: .cfi_startproc; ret $4; .cfi_endproc)");
  };
  EXPECT_THAT(with("mov %eax, %edx"), ElementsAre("wrong at here: cfa esp+20 esp+12"));
  EXPECT_THAT(with(".rept 20; inc %eax; .endr"),
              testing::Not(testing::Contains(testing::StartsWith("wrong at next"))));
}

TEST(FalseAlarm, AFrameMayBeSizedInHalvesOfAVector) {
  // The expression is sp + 10 * vlenb.
  const auto sized = [](const std::string& steps) {
    return findings_in("riscv64", R"(
      f:    .cfi_startproc
            csrr t0, 0xc22; )" + steps +
                                      R"(; sub sp, sp, t0
            .cfi_escape 0x0f, 0x09, 0x72, 0x00, 0x92, 0xa2, 0x38, 0x00, 0x3a, 0x1e, 0x22
      here: unimp
            .cfi_endproc)");
  };
  EXPECT_THAT(sized("srli t0, t0, 1; li t1, 20; mul t0, t0, t1"), IsEmpty());
  EXPECT_THAT(sized("srli t0, t0, 1; li t1, 21; mul t0, t0, t1"),
              ElementsAre(testing::StartsWith("wrong at here: cfa")));
  EXPECT_THAT(sized("mul t0, t0, a0"), ElementsAre("lost-value at here"));
}

// The first range has a call that cannot throw, and is made before rbx is saved.
TEST(FalseAlarm, ACallThatDoesNotThrowGivesALoopNoState) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:     .cfi_startproc; .cfi_lsda 0x1b, table
           sub $24, %rsp; .cfi_def_cfa_offset 32
    first: call *%rax; nop
    loop:  test %edi, %edi; jnz 1f
           add $24, %rsp; .cfi_def_cfa_offset 8
           ret
    1:     .cfi_def_cfa_offset 32
           mov %rbx, (%rsp); .cfi_offset %rbx, -32
           mov %rsi, %rbx
    again: call *%rdx
    back:  mov (%rsp), %rbx; .cfi_restore %rbx
           jmp loop
    pad:   .cfi_offset %rbx, -32
           jmp back
           .cfi_endproc
           .section .gcc_except_table, "a"
    table: .byte 0xff, 0xff, 1, 8
           .uleb128 first - f, loop - first, pad - f, 0
           .uleb128 again - f, back - again, pad - f, 0)"),
              IsEmpty());
}

TEST(FalseAlarm, AnEmptyColdPartSharesItsAddressWithTheNopBeforeALandingPad) {
  EXPECT_THAT(findings_in("x86_64", R"(
    cold: .cfi_startproc; nop; .cfi_def_cfa_offset 48; ud2; .cfi_endproc
    f:    .cfi_startproc
          push %rax; .cfi_def_cfa_offset 16
          cmp $4, %edi; ja cold
          pop %rcx; .cfi_def_cfa_offset 8
          ret
          .cfi_endproc)"),
              IsEmpty());
}

TEST(FalseAlarm, ACallOfTheReturnAddressIsAReturn) {
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc
          sub sp, sp, #64; .cfi_def_cfa_offset 64
          cbz x0, 2f
    1:    add sp, sp, #64; .cfi_def_cfa_offset 0
          blr x30
    2:    .cfi_def_cfa_offset 64
          b 1b
          .cfi_endproc)"),
              IsEmpty());
}

TEST(FalseAlarm, CodeThatIsOnlyFallenIntoMayHaveItsReturnAddressInTwoRegisters) {
  EXPECT_THAT(findings_in("riscv64", R"(
    f:    .cfi_startproc; mv t0, ra; .cfi_endproc
    rest: .cfi_startproc; neg a0, a0; jr t0; .cfi_endproc)"),
              ElementsAre("unknown-entry-state at rest"));
}

TEST(FalseAlarm, ATrapMayEndACaseOfAnUnboundedTable) {
  EXPECT_THAT(repaired_rules("arm", R"(
    .arm
    f:     push {r4, lr}
           adr r1, table; ldr r2, [r1, r0, lsl #2]; add pc, r1, r2
    table: .word first - table, second - table
    first: cmp r3, #0; bne second
           trap
    second: pop {r4, pc})",
                             "first"),
              ElementsAre("sp+8 [cfa-4] r4=[cfa-8]"));
}

TEST(FalseAlarm, ARegisterThatACalleeChangesOnlyOnAGuessedPathIsLost) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:     .cfi_startproc
           push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16
           mov %rsp, %rbp; .cfi_def_cfa_register %rbp
           call g
    here:  pop %rbp; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp
           ret
           .cfi_endproc
    g:     mov %rbp, %r8; xor %ebp, %ebp
           lea table(%rip), %rax; movslq (%rax,%rdi,4), %rcx; add %rcx, %rax
           push %rax; jmp *%rax
    real:  mov %r8, %rbp
    stray: pop %rax; ret
           .section .rodata
    table: .long real - table, stray - table)"),
              testing::Not(testing::Contains(testing::StartsWith("wrong"))));
}

TEST(FalseAlarm, AVectorStoreThatOnlySomePathMakesLosesASave) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
          test $32, %al; jz 1f
          movups %xmm0, -8(%rsp)
    here: movups %xmm1, -12(%rsp)
    1:    pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore %rbx
          ret
          .cfi_endproc)"),
              ElementsAre("lost-value at here"));
}

TEST(FalseAlarm, AnEmptyLandingPadIsNotTheNextFunction) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:     .cfi_startproc; .cfi_lsda 0x1b, table
           push %rax; .cfi_def_cfa_offset 16
    first: call *%rax
    back:  pop %rax; .cfi_def_cfa_offset 8
           ret
           .cfi_endproc
    next:  .cfi_startproc; ud2; .cfi_endproc
           .section .gcc_except_table, "a"
    table: .byte 0xff, 0xff, 1, 4
           .uleb128 first - f, back - first, next - f, 0)"),
              IsEmpty());
}

TEST(FalseAlarm, AnEmptyFunctionDoesNotRunOnIntoAColdPart) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc; endbr64; .cfi_endproc
    cold: .cfi_startproc; .cfi_def_cfa_offset 96; call *%rax; .cfi_endproc)"),
              IsEmpty());
}

TEST(FalseAlarm, AStoreNearAddressZeroEndsItsPath) {
  EXPECT_THAT(findings_in("riscv64", R"(
    f:    .cfi_startproc
          beqz a0, 1f
          addi sp, sp, -16; .cfi_def_cfa_offset 16
          sb zero, 1(zero)
    1:    .cfi_def_cfa_offset 0
          ret
          .cfi_endproc)"),
              IsEmpty());
}

TEST(FalseAlarm, WhatSavesAboveItsEntryWasJumpedToWithAFrame) {
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc; b rest; .cfi_endproc
    rest: .cfi_startproc
          add x29, sp, #16; .cfi_def_cfa x29, 16
    here: str x28, [sp, #8]
          brk #0
          .cfi_endproc)"),
              ElementsAre("unknown-entry-state at here"));
}

TEST(FalseAlarm, APathThatNeverReturnsSharesTheDoubtAboutACallee) {
  EXPECT_THAT(findings_in("i386", R"(
    f:    .cfi_startproc
          sub $12, %esp; .cfi_def_cfa_offset 16
          call *%ecx; jmp 2f
    2:    test %eax, %eax; .cfi_def_cfa_offset 4
          jz 1f
          ret
    1:    ud2
          .cfi_endproc)"),
              testing::Not(testing::Contains(testing::StartsWith("wrong"))));
}

TEST(FalseAlarm, AnUnseenCalleeMayPopOnAnyMachine) {
  const auto then = [](const std::string& rest) {
    return findings_in("x86_64", R"(
      f:    .cfi_startproc
            sub $24, %rsp; .cfi_def_cfa_offset 32
            call *%rcx
      here: sub $8, %rsp
      next: )" + rest + "; .cfi_def_cfa_offset 8; ret; .cfi_endproc");
  };
  EXPECT_THAT(then("add $24, %rsp"), ElementsAre("wrong at here: cfa rsp+32 rsp+24"));
  EXPECT_THAT(then("add $32, %rsp"), ElementsAre("wrong at next: cfa rsp+32 rsp+40"));
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc
          str x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x30, -32
          blr x1
          sub sp, sp, #16
    next: brk #0
          .cfi_endproc)"),
              ElementsAre("callee-pops at next"));
}

TEST(FalseAlarm, ALogicalInstructionMayChangeNothing) {
  const std::vector<std::array<std::string, 3>> cases{
      {"arm", "orr r10, r10, r10; eor r9, r9, #0; bx lr", "orr r10, r10, r9; bx lr"},
      {"aarch64", "orr x19, x19, x19; ret", "orr w19, w19, w19; ret"},
      {"riscv64", "or s1, s1, s1; ori s2, s2, 0; ret", "or s1, s1, s2; ret"},
      {"x86_64", "or %rbx, %rbx; xor $0, %rbp; ret", "or $0, %ebx; ret"}};
  for (const auto& [arch, harmless, harmful] : cases) {
    const auto wrong = testing::Contains(testing::StartsWith("wrong"));
    EXPECT_THAT(findings_in(arch, "f: .cfi_startproc; " + harmless + "; .cfi_endproc"),
                testing::Not(wrong));
    EXPECT_THAT(findings_in(arch, "f: .cfi_startproc; " + harmful + "; .cfi_endproc"), wrong);
  }
}

TEST(FalseAlarm, ABranchToATrapMayBeOneThatCannotHappen) {
  const auto branching_to = [](const std::string& code) {
    return findings_in("riscv64", R"(
      f:    .cfi_startproc
            bltz a0, here
            addi sp, sp, -16; .cfi_def_cfa_offset 16
            unimp
      here: )" + code + "; .cfi_endproc");
  };
  EXPECT_THAT(branching_to("unimp"), ElementsAre("guessed-path at here"));
  EXPECT_THAT(branching_to("li a0, 1; unimp"), ElementsAre("wrong at here: cfa sp+16 sp"));
}

TEST(FalseAlarm, APathThatCannotHappenMayFallIntoCleanUpCode) {
  const auto ending_with = [](const std::string& last) {
    return findings_in("x86_64", R"(
      f:    .cfi_startproc; .cfi_lsda 0x1b, lsda
            push %rdi; .cfi_def_cfa_offset 16
      from: call *%rsi
      to:   test %eax, %eax; jz 1f
            pop %rdi; .cfi_def_cfa_offset 8
            ret
      pad:  .cfi_def_cfa_offset 16
            jmp here
      1:    push %rdi
      here: )" + last + R"(
            .cfi_endproc
            .section .gcc_except_table, "a"
      lsda: .byte 0xff, 0xff, 1, 4, from - f, to - from, pad - f, 0)");
  };
  EXPECT_THAT(ending_with("ud2"), ElementsAre("guessed-path at here"));
  EXPECT_THAT(ending_with(".cfi_def_cfa_offset 32; ud2"),
              testing::Contains(testing::StartsWith("wrong at here")));
}

TEST(FalseAlarm, RotationsThatMakeAWholeTurnRestoreARegister) {
  const auto with = [](const std::string& rest) {
    return findings_in("i386", R"(
      f:    .cfi_startproc
            rol $3, %edi; .cfi_undefined %edi
            )" + rest + "; .cfi_restore %edi; here: ret; .cfi_endproc");
  };
  EXPECT_THAT(with("rol $13, %edi; rol $29, %edi; rol $19, %edi"), IsEmpty());
  EXPECT_THAT(with("ror $3, %edi"), IsEmpty());
  for (const char* rest : {"rol $28, %edi", "inc %edi; ror $3, %edi", "and $-2, %edi; ror $3, %edi",
                           "ror $3, %di", "jz 1f; rol $1, %edi; 1: ror $3, %edi"})
    EXPECT_THAT(with(rest), ElementsAre(testing::StartsWith("wrong at here: edi"))) << rest;
}

TEST(FalseAlarm, ATailCallOnAnUnknownStackCastsNoDoubtOnAFunction) {
  const auto declared = [](const std::string& directive) {
    return findings_in("aarch64", directive + R"(
      f:    .cfi_startproc
            ldr x1, [x0]; mov sp, x1
      jump: b here
            .cfi_endproc
            nop
      here: .cfi_startproc
            sub sp, sp, #16; .cfi_def_cfa_offset 16
            add sp, sp, #16; .cfi_def_cfa_offset 0
            ret
            .cfi_endproc)");
  };
  EXPECT_THAT(declared(".protected here; .globl here; .type here, %function"),
              ElementsAre("stack-switch at jump"));
  EXPECT_THAT(declared(""), testing::Contains("stack-switch at here"));
}

TEST(FalseAlarm, ASubroutineMayDescribeItsOwnFrameOrItsCallers) {
  const auto described_by = [](const std::string& directives) {
    return findings_in("x86_64", R"(
      f:    .cfi_startproc
            push %rax; .cfi_def_cfa_offset 16
            call here
            pop %rax; .cfi_def_cfa_offset 8
            ret
      here: )" + directives + "; inc %eax; ret; .cfi_endproc");
  };
  EXPECT_THAT(described_by(".cfi_def_cfa_offset 8"), IsEmpty());
  EXPECT_THAT(described_by(".cfi_def_cfa_offset 24"), IsEmpty());
  // The row of the call itself fits neither.
  EXPECT_THAT(described_by(".cfi_def_cfa_offset 16"),
              ElementsAre("wrong at here: cfa rsp+16 rsp+8"));
}

}  // namespace
}  // namespace unspool::test
