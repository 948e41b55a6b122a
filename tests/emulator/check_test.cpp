#include "base/text.h"
#include "tests/support/findings.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kPushWithoutCfi = R"(
    f:    .cfi_startproc
          push %rbx
    here: pop %rbx
          ret
          .cfi_endproc
          .size f, . - f)";

TEST(Check, PushWithoutCfiIsWrongFromTheNextInstructionButNotAtCalls) {
  EXPECT_THAT(findings_in("x86_64", kPushWithoutCfi),
              ElementsAre("wrong at here: cfa rsp+8 rsp+16"));
  EXPECT_THAT(findings_in("x86_64", kPushWithoutCfi, "--precision calls"), IsEmpty());
}

TEST(Check, AFrameOfVectorsIsFixedByANewRule) {
  const std::string path = assemble(target("aarch64"), R"(
    .arch armv8-a+sve
    f: .cfi_startproc
       .cfi_escape 0x0f, 0x08, 0x8f, 0x00, 0x92, 0x2e, 0x00, 0x38, 0x1e, 0x22
       ret
       .cfi_endproc)");
  EXPECT_THAT(run("unspool check " + path).out, HasSubstr("add `.cfi_def_cfa sp, 0`"));
}

TEST(Check, AFindingNamesTheLineAndTheFix) {
  const std::string path =
      assemble(target("x86_64"), std::string(".type f, @function") + kPushWithoutCfi, "-g");
  const Ran ran = run("unspool check " + path);
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.out, testing::ContainsRegex(
                           R"(error: wrong CFA in f\+0x1 \(case[0-9]+.s:3\), for 1 instruction)"));
  EXPECT_THAT(
      ran.out,
      HasSubstr("after `pushq %rbx`, add `.cfi_adjust_cfa_offset 8` and `.cfi_rel_offset %rbx, 0`, "
                "and undo that after `popq %rbx`"));
  EXPECT_THAT(must_run("unspool dump --disassemble --function f " + path),
              testing::ContainsRegex("> .*popq %rbx +cfa=rsp\\+8 .* cfa=rsp\\+16"));
}

TEST(Check, AnUnreachedReturnIsProvedOnlyUnderTheEntryRow) {
  const auto with = [](const std::string& directive) {
    return findings_in("riscv64",
                       "f: .cfi_startproc; ret; " + directive + "; dead: ret; .cfi_endproc");
  };
  EXPECT_THAT(with(""), IsEmpty());
  EXPECT_THAT(with(".cfi_def_cfa_offset 16"), ElementsAre("unreached-code at dead"));
}

TEST(Check, AColdPartStartsFromTheStateOfItsJump) {
  const auto with_cold_offset = [](int offset) {
    return findings_in("x86_64", fmt::format(R"(
      f:    .cfi_startproc
            sub $24, %rsp; .cfi_def_cfa_offset 32
            test %edi, %edi; jz cold
      back: add $24, %rsp; .cfi_def_cfa_offset 8
            ret
            .cfi_endproc
            ud2
      cold: .cfi_startproc; .cfi_def_cfa_offset {}
            call *%rsi
            jmp back
            .cfi_endproc)",
                                             offset));
  };
  EXPECT_THAT(with_cold_offset(32), IsEmpty());
  EXPECT_THAT(with_cold_offset(24), ElementsAre("wrong at cold: cfa rsp+24 rsp+32, at a call"));
  EXPECT_THAT(with_cold_offset(8), ElementsAre("wrong at cold: cfa rsp+8 rsp+32, at a call"));
}

TEST(Check, ALandingPadStartsWithoutThePushedArguments) {
  const auto with = [](const std::string& args_size) {
    return findings_in("x86_64", R"(
      f:    .cfi_startproc; .cfi_lsda 0x1b, lsda
            push %rdi; .cfi_def_cfa_offset 16)" +
                                     args_size + R"(
      from: call *%rsi
      to:   pop %rdi; .cfi_def_cfa_offset 8
            ret
      pad:  ret
            .cfi_endproc
            .section .gcc_except_table, "a"
      lsda: .byte 0xff, 0xff, 1, 4, from - f, to - from, pad - f, 0)");
  };
  EXPECT_THAT(with("; .cfi_escape 0x2e, 8"), IsEmpty());
  EXPECT_THAT(with(""), ElementsAre("wrong at pad: cfa rsp+8 rsp+16"));
}

TEST(Check, AVectorStoreOverASaveSlotIsWrong) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
          movups %xmm0, -8(%rsp)
    here: ud2
          .cfi_endproc)"),
              ElementsAre("wrong at here: rbx [cfa-16] rbx"));
}

TEST(Check, WhatAnUnseenCalleePopsIsChosenByBalance) {
  const auto with = [](const std::string& directive) {
    return findings_in("i386", R"(
      f:    .cfi_startproc
            sub $8, %esp; .cfi_def_cfa_offset 12
            push %eax; .cfi_def_cfa_offset 16
            call *%edx)" + directive +
                                   R"(
      here: add $8, %esp; .cfi_def_cfa_offset 4
            ret
            .cfi_endproc)");
  };
  EXPECT_THAT(with("; .cfi_def_cfa_offset 12"), IsEmpty());
  EXPECT_THAT(with(""), ElementsAre("wrong at here: cfa esp+16 esp+12"));
}

TEST(Check, EachSourceIsJudgedOnItsOwn) {
  const std::string path = assemble(
      target("x86_64"), std::string(".cfi_sections .eh_frame, .debug_frame") + kPushWithoutCfi);
  EXPECT_EQ(number_at(object_at(unspool_json("check " + path).at(0), "summary"), "wrong"), 2);
}

TEST(Check, CodeWithoutRowsIsReportedButNotItsPaddingOrData) {
  const std::string path = assemble(target("x86_64"), R"(
          .globl f; .type f, @function
    f:    push %rbx; mov data(%rip), %rbx; pop %rbx; ret
    end:  .balign 64
    g:    .cfi_startproc; ret; .cfi_endproc
    data: .fill 16, 4, 0x06170f27)");
  const auto findings = objects_at(unspool_json("check " + path).at(0), "findings");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(text_at(findings[0], "verdict"), "no-cfi");
  EXPECT_EQ(address_at(findings[0], "end"), address_of(Binary(map_file(path)), "end"));
  EXPECT_EQ(run("unspool check " + path).exit, 0);
  EXPECT_EQ(run("unspool check --fail-on wrong,no-cfi " + path).exit, 1);
}

TEST(Check, ScalableFramesSharedProloguesAndSigningAreProved) {
  write_file("sve.c",
             "#include <arm_sve.h>\nvoid use(svint32_t*); svint32_t f(svint32_t x) { svint32_t y = "
             "x; use(&y); return svadd_x(svptrue_b32(), x, y); }");
  const std::string frames = source_path("corpus/programs/frames.c");
  for (const std::string& build :
       {std::string("clang --target=aarch64-linux-gnu -fuse-ld=lld -march=armv8-a+sve sve.c"),
        "aarch64-linux-gnu-gcc -mbranch-protection=standard -march=armv8.3-a " + frames,
        "riscv64-linux-gnu-gcc -msave-restore " + frames}) {
    must_run(build + " -O2 -fasynchronous-unwind-tables -fPIC -shared -nostdlib -lgcc -o built.so");
    for (const auto& finding : objects_at(unspool_json("check built.so").at(0), "findings")) {
      // gcc's own rows are late in some epilogues, and libgcc's for the shared prologues are wrong.
      const std::string function = finding.getString("function").value_or("").str();
      if (text_at(finding, "verdict") != "unproven" && finding.getBoolean("at_call") != true)
        continue;
      EXPECT_THAT(function, testing::StartsWith("__riscv_"))
          << build << ": " << text_at(finding, "reason");
    }
  }
}

TEST(Check, AFunctionWithTwoHundredThousandBranchesIsProved) {
  EXPECT_THAT(findings_in("x86_64", R"(
    f:    .cfi_startproc
          push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
          .rept 100000
    1:    dec %ebx; jz 2f; inc %eax
    2:    cmp %eax, %edi; jne 1b
          .endr
          pop %rbx; .cfi_def_cfa_offset 8
          ret
          .cfi_endproc)"),
              IsEmpty());
}

TEST(Check, AnInterpreterWithTenThousandHandlersIsFollowedToEach) {
  const auto with_last_handler = [](const std::string& last) {
    return findings_in("x86_64", R"(
      .macro dispatch; lea table(%rip), %rdx; movzwl (%rdi), %eax; jmp *(%rdx,%rax,8); .endm
      .macro handler; .data; .quad 1f; .text; 1: ; .endm
             .data
      table: .text
      f:     .cfi_startproc; dispatch
             .rept 10000; handler; add $2, %rdi; dispatch; .endr
             handler; )" + last + "; ret; .cfi_endproc");
  };
  EXPECT_THAT(with_last_handler("nop"), IsEmpty());
  EXPECT_THAT(with_last_handler("push %rax; here: pop %rax"),
              ElementsAre("wrong at here: cfa rsp+8 rsp+16"));
}

TEST(Repair, TheEntryPointIsOutermostAndASignalTrampolineGetsTheKernelsLayout) {
  const std::string path = assemble(target("aarch64"), R"(
    .globl _start, restorer
    .type _start, %function
    _start:   bl leaf; brk #0
    leaf:     ret
              nop
    restorer: mov x8, #139; svc #0)",
                                    "-Wl,-e,_start");
  const auto rows = unspool_json("lookup --repair " + path + " _start leaf restorer");
  EXPECT_EQ(text_at(rows.at(0), "kind"), "end");
  EXPECT_EQ(text_at(rows.at(1), "source"), "repaired");
  EXPECT_EQ(text_at(rows.at(2), "kind"), "signal");
  EXPECT_EQ(text_at(unspool_json("lookup " + path + " leaf").at(0), "kind"), "none");
}

TEST(Repair, TheChildOfCloneIsOutermostUnlessItKeepsItsReturnAddress) {
  const std::string path = assemble(target("arm"), R"(
    .globl child, quit
    .type child, %function; .type quit, %function
    child:   mov r0, r3
    calls:   blx r2; mov r7, #1; svc #0
    quit:    push {r7, lr}
    cleans:  blx r2; mov r7, #1; svc #0)");
  const auto rows = unspool_json("lookup --repair " + path + " calls cleans");
  EXPECT_EQ(text_at(rows.at(0), "kind"), "end");
  EXPECT_THAT(text_at(rows.at(1), "kind"), testing::Not(testing::AnyOf("end", "none")));
}

}  // namespace
}  // namespace unspool::test
