// The rules that a verdict rests on, as docs/emulator.md lists them. The third, that an instruction
// is harmless only if it is known to be, is in effects_test.cpp.
#include "tests/support/findings.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(AsEntered, AColdPartWithOnlyTheDefaultRowIsWrongAndItsParentIsNot) {
  const auto ending_with = [](const std::string& last) {
    return findings_in("x86_64", R"(
      f:    .cfi_startproc
            push %rax; .cfi_def_cfa_offset 16
            test %edi, %edi; jz cold
      back: pop %rcx; .cfi_def_cfa_offset 8
            ret
            .cfi_endproc
      cold: .cfi_startproc; inc %eax; )" +
                                     last + "; .cfi_endproc");
  };
  EXPECT_THAT(ending_with("jmp back"), ElementsAre("wrong at cold: cfa rsp+8 rsp+16"));
  EXPECT_THAT(ending_with("ud2"), ElementsAre("wrong at cold: cfa rsp+8 rsp+16"));
}

TEST(AsEntered, AJumpThatCannotHappenDoesNotBlameTheNextFunction) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rax; .cfi_def_cfa_offset 16
          cmp $3, %edi; ja next
          pop %rcx; .cfi_def_cfa_offset 8
          ret
          .cfi_endproc
    next: .cfi_startproc; inc %eax; ret; .cfi_endproc)"),
              IsEmpty());
}

TEST(AsEntered, APieceThatIsCalledThroughAnotherLinkRegisterMustNameIt) {
  const auto with = [](const std::string& directive) {
    return findings_in("riscv64", R"(
      f:     .cfi_startproc; jal t0, piece; ret; .cfi_endproc
      piece: .cfi_startproc; )" + directive +
                                      "; add a0, a0, a1; jr t0; .cfi_endproc");
  };
  EXPECT_THAT(with(".cfi_return_column t0"), IsEmpty());
  EXPECT_THAT(with(""), ElementsAre("wrong at piece: ra ra t0"));
}

TEST(AsEntered, ABlockThatNothingEntersIsProvedByItsReturn) {
  const auto with_offset = [](int offset) {
    return findings_in("x86_64", fmt::format(R"(
      f:       .cfi_startproc; ret
               .cfi_def_cfa_offset {}
      handler: add $24, %rsp; .cfi_def_cfa_offset 8
               ret
               .cfi_endproc)",
                                             offset));
  };
  EXPECT_THAT(with_offset(32), IsEmpty());
  EXPECT_THAT(with_offset(40), ElementsAre("unreached-code at handler"));
}

TEST(AsEntered, FillerAfterAReturnLeadsNowhere) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rax; .cfi_def_cfa_offset 16
          test %edi, %edi; jz 1f
          pop %rcx; .cfi_def_cfa_offset 8
          ret
          nopw %cs:0x200(%rax,%rax)
    1:    .cfi_def_cfa_offset 16
          ud2
          .cfi_endproc)"),
              IsEmpty());
}

TEST(SeenCallee, WhatItPopsIsApplied) {
  const auto with = [](const std::string& directive) {
    return findings_in("aarch64", R"(
      f:    .cfi_startproc
            str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16
            sub sp, sp, #32; .cfi_def_cfa_offset 48
            bl pops; )" + directive + R"(
      here: ldr x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x30
            ret
            .cfi_endproc
      pops: .cfi_startproc
            cbz x0, 1f; mov x0, #1
      1:    add sp, sp, #32; .cfi_def_cfa_offset -32
            ret
            .cfi_endproc)");
  };
  EXPECT_THAT(with(".cfi_def_cfa_offset 16"), IsEmpty());
  EXPECT_THAT(with(""), ElementsAre("wrong at here: cfa sp+48 sp+16"));
}

TEST(SeenCallee, AnOutlinedPieceMaySaveForItsCaller) {
  const auto with_slot = [](int offset) {
    return findings_in("aarch64", fmt::format(R"(
      f:     .cfi_startproc
             str x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x30, -32
             bl piece; .cfi_offset x19, {}
      here:  brk #0
             .cfi_endproc
      piece: .cfi_startproc; str x19, [sp, #16]; ret; .cfi_endproc)",
                                              offset));
  };
  EXPECT_THAT(with_slot(-16), IsEmpty());
  EXPECT_THAT(with_slot(-8), ElementsAre("wrong at here: x19 [cfa-8] [cfa-16]"));
}

TEST(SeenCallee, TheProfilingHookPopsTheLinkRegister) {
  EXPECT_THAT(findings_in("arm", R"(
          .cfi_sections .eh_frame
    f:    .cfi_startproc
          push {lr}; .cfi_def_cfa_offset 4; .cfi_offset lr, -4
          bl __gnu_mcount_nc; .cfi_def_cfa_offset 0; .cfi_restore lr
          bx lr
          .cfi_endproc)"),
              IsEmpty());
}

TEST(Certainty, AProbeLoopEndsOnlyAtItsTarget) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          lea -0x4000(%rsp), %r11; .cfi_def_cfa %r11, 0x4008
    1:    sub $0x1000, %rsp; orq $0, (%rsp); cmp %r11, %rsp; jne 1b
          .cfi_def_cfa_register %rsp
    2:    dec %edi; jnz 2b
          add $0x4000, %rsp; .cfi_def_cfa_offset 8
          ret
          .cfi_endproc)"),
              IsEmpty());
}

TEST(Certainty, AShadowStackIsFollowed) {
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc
          str x30, [x18], #8
          str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16
          blr x0
          ldr x30, [x18, #-8]!; .cfi_restore x30
          add sp, sp, #16; .cfi_def_cfa_offset 0
          ret
          .cfi_endproc)"),
              IsEmpty());
}

TEST(Certainty, AValueThatComesBackFromABufferIsLostAndNotOverwritten) {
  EXPECT_THAT(
      findings_in("x86_64",
                  "f: .cfi_startproc; mov %rbx, (%rdi); mov (%rdi), %rbx; here: ret; .cfi_endproc"),
      ElementsAre("lost-value at here"));
  EXPECT_THAT(findings_in("x86_64", "f: .cfi_startproc; mov (%rdi), %rbx; here: ret; .cfi_endproc"),
              ElementsAre("wrong at here: rbx rbx undefined"));
}

TEST(Certainty, ASaveThatOnlySomePathDestroysIsLost) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          mov %rsp, %rax; test %edi, %edi; jz 1f
          movups %xmm0, (%rax)
    here: inc %eax
    1:    ret
          .cfi_endproc)"),
              ElementsAre("lost-value at here"));
}

TEST(Certainty, AReturnVouchesForAGuessedTarget) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rax; .cfi_def_cfa_offset 16
          lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
    one:  pop %rcx
    here: ret
          .cfi_endproc
          .section .rodata
    table: .long one - table)"),
              ElementsAre("wrong at here: cfa rsp+16 rsp+8"));
}

TEST(Certainty, SeveralUnseenCalleesMayEachPop) {
  EXPECT_THAT(findings_in("i386", R"(
    f:    .cfi_startproc
          sub $12, %esp; .cfi_def_cfa_offset 16
          test %eax, %eax; jz 1f
          call *%ecx
    here: sub $4, %esp; jmp 2f
    1:    call *%edx; .cfi_def_cfa_offset 12
          sub $4, %esp; .cfi_def_cfa_offset 16
    2:    add $12, %esp; .cfi_def_cfa_offset 4
          ret
          .cfi_endproc)"),
              ElementsAre("wrong at here: cfa esp+16 esp+12"));
}

TEST(Certainty, ACallForThePcDoesNotExcuseAReturnThatIsAWordOff) {
  EXPECT_THAT(findings_in("i386", R"(
    f:    .cfi_startproc
          call 1f; .cfi_def_cfa_offset 8
    1:    pop %eax; .cfi_def_cfa_offset 4
          push %edx; .cfi_def_cfa_offset 8
          call *%ecx
    here: sub $4, %esp
          add $4, %esp; .cfi_def_cfa_offset 4
          ret
          .cfi_endproc)"),
              ElementsAre("wrong at here: cfa esp+8 esp+4"));
}

TEST(Certainty, ALoopThatCountsItsProbesIsNotWrong) {
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc
          mov x11, sp; .cfi_def_cfa_register x11
          mov x12, #0x3000
    1:    cmp x12, #0x1000; b.lt 2f
          sub sp, sp, #0x1000; sub x12, x12, #0x1000; b 1b
    2:    sub sp, sp, x12; .cfi_def_cfa sp, 0x3000
    here: brk #0
          .cfi_endproc)"),
              ElementsAre("stack-switch at here"));
}

TEST(Certainty, ALoopThatCountsItsProbesExcusesNoRowBeforeIt) {
  EXPECT_THAT(findings_in("aarch64", R"(
    f:    .cfi_startproc
          mov x12, #0x3000; .cfi_def_cfa_register x11
    here: mov x11, sp
    1:    cmp x12, #0x1000; b.lt 2f
          sub sp, sp, #0x1000; sub x12, x12, #0x1000; b 1b
    2:    sub sp, sp, x12
          add sp, sp, #0x3000; ret
          .cfi_endproc)"),
              testing::Contains(testing::StartsWith("wrong at here: cfa")));
}

std::vector<std::string> with_caller_of_helper(const std::string& before,
                                               const std::string& after) {
  return findings_in("x86_64", fmt::format(R"(
    f:       .cfi_startproc; {}; call helper
    resumes: {}; ret; .cfi_endproc
    helper:  .cfi_startproc; mov %rdi, %rbx
    changed: ret; .cfi_endproc)",
                                           before, after));
}

TEST(Convention, AHelperMayChangeWhatItsCallerHasSaved) {
  EXPECT_THAT(with_caller_of_helper("push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16",
                                    "pop %rbx; .cfi_def_cfa_offset 8"),
              ElementsAre("convention at changed"));
}

TEST(Convention, TheCallersRowsAreHeldToIt) {
  EXPECT_THAT(
      with_caller_of_helper("push %rbx; .cfi_def_cfa_offset 16", "pop %rbx; .cfi_def_cfa_offset 8"),
      ElementsAre("wrong at resumes: rbx rbx [cfa-16]", "convention at changed"));
}

TEST(Convention, ARegisterThatTheCallerReliesOnIsTheCalleesFault) {
  EXPECT_THAT(with_caller_of_helper("inc %eax", "inc %eax"),
              ElementsAre("wrong at changed: rbx rbx undefined"));
}

TEST(NoHarm, OnlyTheWrongRuleIsReplaced) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    f:    .cfi_startproc
          push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16
          mov %rsp, %rbp; .cfi_def_cfa_register %rbp
          push %rbx; xor %ebx, %ebx
    here: pop %rbx
          pop %rbp; .cfi_def_cfa %rsp, 8
          ret
          .cfi_endproc)",
                             "here"),
              ElementsAre("rbp+16 [cfa-8] rbp=[cfa-16] rbx=[cfa-24]"));
}

TEST(NoHarm, ThreadedCodeGetsNoRows) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    f:     ret
           .p2align 4
    block: add $8, %rbp; jmp *(%rbp)
           .data
           .quad block)",
                             "f block"),
              ElementsAre("rsp+8 [cfa-8]", "none"));
}

TEST(NoHarm, ThreadedCodeThatSavesTheLinkAroundACallGetsNoRows) {
  EXPECT_THAT(repaired_rules("aarch64", R"(
    f:     ret
    first: .rept 40
           add x20, x20, #8; ldr x17, [x20]; br x17
           .endr
    calls: stp x29, x30, [sp, #-16]!; bl helper; ldp x29, x30, [sp], #16
           add x20, x20, #8; b first
           .p2align 4
    helper: ret)",
                             "first calls helper"),
              ElementsAre("none", "none", "sp x30"));
}

TEST(NoHarm, TheWayOutOfThreadedCodeKeepsItsRows) {
  EXPECT_THAT(repaired_rules("riscv64", R"(
    f:     ret
    block: addi s2, s2, 8; j out
    out:   .cfi_startproc
           addi sp, sp, 1024; .cfi_def_cfa_offset 16
           ld ra, 8(sp)
    here:  addi sp, sp, 16; .cfi_def_cfa_offset 0
           ret
           .cfi_endproc
           .data
           .quad block, out)",
                             "here"),
              ElementsAre("sp+16 ra"));
}

TEST(NoHarm, AFramelessGuessUnderAnExidxFrameGetsNoRow) {
  EXPECT_THAT(repaired_rules("arm", R"(
    f:     .fnstart
           .save {r4, lr}
           push {r4, lr}; blx r0; pop {r4, pc}
    piece: add r0, r0, #1; bx lr
           .fnend)",
                             "piece"),
              ElementsAre("sp+8 [cfa-4] r4=[cfa-8]"));
}

TEST(NoHarm, ARegisterThatAFallThroughChangesIsUndefined) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    f:      push %rbp; call wide; call narrow; pop %rbp; ret
            .p2align 4
    wide:   mov %rdi, %rbp
    narrow: inc %eax; ret)",
                             "wide narrow"),
              ElementsAre("rsp+8 [cfa-8]", "rsp+8 [cfa-8] rbp=undefined"));
}

TEST(NoHarm, ASlotThatOnlyMakesRoomIsNoSave) {
  EXPECT_THAT(repaired_rules("arm", R"(
    f:    push {r10, lr}; mov r0, sp; blx r1
    here: add sp, sp, #4; pop {pc})",
                             "here"),
              ElementsAre("sp+8 [cfa-4]"));
}

TEST(NoHarm, ATableThatIsReadTooFarGivesANeighbourNoRows) {
  EXPECT_THAT(repaired_rules("aarch64", R"(
    f:     sub sp, sp, #32
           adr x1, table; ldrsw x2, [x1, x0, lsl #2]; add x1, x1, x2; br x1
    own:   add sp, sp, #32; ret
    other: add x0, x0, #1; ret
           .section .rodata
    table: .word own - table, other - table)",
                             "own other"),
              ElementsAre("sp+32 x30", "sp x30"));
}

TEST(NoHarm, AScratchRegisterThatTheReturnNeedsSurvivesItsCalls) {
  EXPECT_THAT(repaired_rules("aarch64", "f: mov x15, x30; here: blr x4; ret x15", "here"),
              ElementsAre("sp x15"));
}

TEST(AsEntered, ASignalTrampolineIsNotCalled) {
  const std::string source = "f: .cfi_startproc; mov $15, %rax; syscall; .cfi_endproc";
  EXPECT_THAT(findings_in("x86_64", source), ElementsAre("wrong at f: cfa rsp+8 [rsp+160]"));
  EXPECT_THAT(repaired_rules("x86_64", source, "f"), ElementsAre("signal"));
}

TEST(NoHarm, CodeThatAFunctionWhichIsNotUnderstoodAlsoRunsGetsNoRows) {
  const auto with_pointer_to = [](const std::string& name) {
    return repaired_rules("x86_64", R"(
      f:      inc %eax
      shared: call leaf; jmp *%r8
      leaf:   ret
      other:  push %r8; lea shared(%rip), %rcx; jmp *%rcx
              .data; .quad )" + name,
                          "shared");
  };
  EXPECT_THAT(with_pointer_to("leaf"), ElementsAre("rsp+8 [cfa-8]"));
  EXPECT_THAT(with_pointer_to("other"), ElementsAre("none"));
}

TEST(NoHarm, TheSavesOfAFrameThatIsGoneDoNotServeTheNext) {
  EXPECT_THAT(repaired_rules("aarch64", R"(
    f:    stp x19, x30, [sp, #-16]!; mov x19, x0; ldp x19, x30, [sp], #16
          sub sp, sp, #16
    here: stp x19, x30, [sp]; mov x19, x0; ldp x19, x30, [sp], #16
          ret)",
                             "here"),
              ElementsAre("sp+16 x30"));
}

TEST(NoHarm, AFunctionThatIsCalledThroughAPointerMayReturnThroughAnotherLinkRegister) {
  EXPECT_THAT(repaired_rules("riscv64", R"(
    f:     jalr a7, a6; ret
    piece: add a0, a0, a1; jr a7
           .data; .quad piece)",
                             "piece"),
              ElementsAre("sp a7"));
}

TEST(AsEntered, AHelperMayJumpRelativeToABaseThatItsCallerPasses) {
  EXPECT_THAT(repaired_rules("i386", R"(
    f:      push %edi; call base
    base:   pop %edi; call helper; pop %edi; ret
    helper: push %eax; lea rest - base(%edi), %eax; jmp *%eax
    rest:   pop %eax; ret)",
                             "rest"),
              ElementsAre("esp+8 [cfa-4]"));
}

TEST(NoHarm, AnAuthenticatedReturnAddressIsPreferredToItsPoppedSave) {
  EXPECT_THAT(repaired_rules("aarch64", R"(
    f:    paciasp; str x30, [sp, #-16]!; blr x0; ldr x30, [sp], #16; autiasp
    here: ret)",
                             "here"),
              ElementsAre("sp x30"));
}

TEST(NoHarm, ATableThatIsReadTooFarDoesNotDisputeTheRowsOfASizedFunction) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    f:     lea table(%rip), %rax; movslq (%rax,%rdi,4), %rcx; add %rcx, %rax; jmp *%rax
    first: ret
           .globl g; .type g, %function
    g:     push %rax
    here:  inc %eax; jmp 1f
    1:     pop %rax; ret
           .size g, . - g
           .section .rodata
    table: .long first - table, here - table)",
                             "here"),
              ElementsAre("rsp+16 [cfa-8]"));
}

TEST(Certainty, AnAmountThatSpWasLoweredByLeadsBackToTheCfa) {
  EXPECT_THAT(repaired_rules("arm", R"(
    f:    push {r7, lr}
          and r7, sp, #15; sub sp, sp, r7
    held: str r7, [sp, #-16]!; sub sp, sp, #64; mov r7, #0
    kept: blx r1
          add sp, sp, #64; ldr r7, [sp], #16; add sp, sp, r7
    back: pop {r7, pc})",
                             "held kept back"),
              ElementsAre("sp+8+1*r7 [cfa-4] r7=[cfa-8]", "sp+[sp+64]+88 [cfa-4] r7=[cfa-8]",
                          "sp+8 [cfa-4] r7=[cfa-8]"));
  // The CFA is rsp + r11 + offset.
  const auto with_offset = [](int offset) {
    return findings_in("x86_64", fmt::format(R"(
      f:    .cfi_startproc
            mov %rsp, %r11; and $31, %r11; sub %r11, %rsp
      here: .cfi_escape 0x0f, 5, 0x77, {}, 0x7b, 0, 0x22
            add %r11, %rsp; .cfi_def_cfa %rsp, 8
            ret
            .cfi_endproc)",
                                             offset));
  };
  EXPECT_THAT(with_offset(8), IsEmpty());
  EXPECT_THAT(with_offset(16), ElementsAre("wrong at here: cfa rsp+16+1*r11 rsp+8+1*r11"));
}

TEST(AsEntered, SharedCodeGoesOnWhereEachJumpToItSaid) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    shared: inc %eax; jmp *%r8
            .skip 0x8000, 0xcc
    f:      push %rbx
            lea first(%rip), %r8; jmp shared
    first:  lea second(%rip), %r8; jmp shared
    second: pop %rbx; ret)",
                             "first second"),
              ElementsAre("rsp+16 [cfa-8] rbx=[cfa-16]", "rsp+16 [cfa-8] rbx=[cfa-16]"));
}

TEST(Convention, AHelperThatOnlyATableLeadsToGetsRows) {
  EXPECT_THAT(repaired_rules("x86_64", R"(
    f:      push %r12; call *%rdi; pop %r12; ret
    helper: lea 8(%rdi), %r12
    here:   ret)",
                             "here"),
              ElementsAre("rsp+8 [cfa-8] r12=undefined"));
}

}  // namespace
}  // namespace unspool::test
