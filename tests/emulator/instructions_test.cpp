// Verdicts that turn on one instruction, above all on those that no processor here can run.
#include "emulator/check/check.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

// Code in a frame whose rows are right, unless the code spoils them.
struct Frame {
  std::string arch;
  std::string flags;
  std::string before;
  std::string after;
};

using Cases = std::vector<std::pair<std::string, std::string>>;  // code, and its verdict

void expect_verdicts(const Frame& frame, const Cases& cases) {
  std::string source;
  for (size_t i = 0; i < cases.size(); ++i) {
    source += fmt::format(
        ".cfi_sections .eh_frame\n.globl f{0}\n.type f{0}, %function\n"
        "f{0}: .cfi_startproc\n{1}\n{2}\n{3}\n"
        ".cfi_endproc\n.size f{0}, . - f{0}\n",
        i, frame.before, cases[i].first, frame.after);
  }
  const Binary binary(map_file(assemble(target(frame.arch), source, frame.flags)));
  std::map<Address, Verdict> verdicts;
  for (const Fault& fault : check(binary).faults) {
    Verdict& verdict = verdicts.try_emplace(fault.function.begin, fault.verdict()).first->second;
    verdict = std::min(verdict, fault.verdict());
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto found = verdicts.find(address_of(binary, fmt::format("f{}", i)));
    EXPECT_EQ(found == verdicts.end() ? "proved" : name_of(found->second), cases[i].second)
        << cases[i].first;
  }
}

// rbx is saved at 64(%rsp).
const Frame kX86{"x86_64", "",
                 "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
                 "sub $64, %rsp; .cfi_def_cfa_offset 80",
                 "add $64, %rsp; .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret"};

TEST(Instructions, AnX86StoreHasItsFullWidthAndNoMore) {
  expect_verdicts(kX86, {{"vmovdqu64 %zmm20, (%rsp)", "proved"},
                         {"vmovdqu64 %zmm20, 1(%rsp)", "wrong"},
                         {"vpmovqw %zmm0, 48(%rsp)", "proved"},
                         {"vextracti64x2 $1, %zmm0, 56(%rsp)", "wrong"},
                         {"vmovups %zmm0, 8(%rsp){%k1}", "unproven"},
                         {"fnstenv 36(%rsp)", "proved"},
                         {"fnstenv 37(%rsp)", "unproven"},
                         {"xsaveopt (%rsp)", "unproven"},
                         {"xrstor (%rsp); prefetchw 64(%rsp); clflush 64(%rsp)", "proved"},
                         {"mov %rax, %fs:64(%rsp)", "proved"},
                         {"mov %rax, %es:64(%rsp)", "wrong"},
                         {"lock orl $0, 64(%rsp); shlq $0, 72(%rsp)", "proved"}});
}

TEST(Instructions, AStringStoreGoesAsFarAsItsCount) {
  expect_verdicts(kX86, {{"mov %rsp, %rdi; mov $8, %ecx; rep stosq", "proved"},
                         {"mov %rsp, %rdi; mov $9, %ecx; rep stosq", "unproven"},
                         {"lea 64(%rsp), %rdi; rep movsb", "unproven"},
                         {"lea 56(%rsp), %rdi; stosq", "proved"},
                         {"lea 56(%rsp), %rdi; stosq; stosb", "wrong"}});
}

TEST(Instructions, ApxIsFollowed) {
  const std::string grow = "; .cfi_adjust_cfa_offset 16; ";
  const std::string shrink = "; .cfi_adjust_cfa_offset -16";
  expect_verdicts(kX86, {{"push2 %r12, %r13" + grow + "pop2 %r13, %r12" + shrink, "proved"},
                         {"push2 %r12, %r13" + grow + "pop2 %r12, %r13" + shrink, "wrong"},
                         {"push2p %r20, %r21; pop2p %r21, %r20", "wrong"},
                         {"{nf} sub $16, %rsp" + grow + "{evex} add $16, %rsp" + shrink, "proved"},
                         {"add $64, %rsp, %rax; mov %r31, (%rax)", "unproven"},
                         {"add $64, %rsp, %rax; mov %rcx, (%rax)", "wrong"},
                         {"add %r16, %r17, %r18; mov %r19, 56(%rsp); xchg %r20, %rax", "proved"},
                         {"mov %r12, %r16; mov %r16, %r12", "unproven"}});
}

// LLVM 19 cannot assemble these: vaddbf16 8(%rax), %zmm0, %zmm1, and vcvttsd2sis to rax and r12.
TEST(Instructions, Avx10IsKnown) {
  expect_verdicts(kX86, {{".byte 0x62, 0xf5, 0x7d, 0x48, 0x58, 0x88, 8, 0, 0, 0", "proved"},
                         {".byte 0x62, 0xf5, 0xff, 0x08, 0x6d, 0xc1", "proved"},
                         {".byte 0x62, 0x75, 0xff, 0x08, 0x6d, 0xe1", "wrong"}});
}

TEST(Instructions, I386HasFencesAndPaddingOfItsOwn) {
  expect_verdicts({"i386", "", "", "ret"},
                  {{"xor %ecx, %ecx; lock xadd %ecx, (%esp)", "proved"},
                   {"mov $1, %ecx; lock xadd %ecx, (%esp)", "wrong"},
                   {"push %ds; pop %ds", "wrong"},
                   {"jmp 1f; .byte 0x2e, 0x8d, 0x74, 0x26, 0; 1:", "proved"},
                   {"jmp 1f; .byte 0x2e, 0x8d, 0xb4, 0x26, 0, 0, 0, 0; 1:", "proved"}});
}

TEST(Instructions, AnAarch64StoreHasItsFullWidthAndNoMore) {
  const Frame frame{
      "aarch64", "-march=armv9.4-a+sme2+memtag+rcpc3+lse128",
      "sub sp, sp, #64; .cfi_def_cfa_offset 64; str x30, [sp, #48]; .cfi_offset x30, -16",
      "ldr x30, [sp, #48]; add sp, sp, #64; .cfi_def_cfa_offset 0; .cfi_restore x30; ret"};
  expect_verdicts(frame, {{"st3 {v0.2d-v2.2d}, [sp]", "proved"},
                          {"st4 {v0.2d-v3.2d}, [sp]", "wrong"},
                          {"ld1 {v0.b}[0], [sp], #1", "wrong"},
                          {"st1b {z0.b}, p0, [sp]", "unproven"},
                          {"add x0, sp, #32; swpp x1, x2, [x0]", "proved"},
                          {"add x0, sp, #48; ldclrp x1, x2, [x0]", "unproven"},
                          {"mov x0, sp; mov x1, #48; setp [x0]!, x1!, xzr", "proved"},
                          {"mov x0, sp; mov x1, #49; cpyp [x0]!, [x2]!, x1!", "unproven"},
                          {"stz2g sp, [sp, #32]", "wrong"},
                          {"mov v9.s[3], w0; xtn2 v9.16b, v0.8h", "proved"},
                          {"smstart sm", "unproven"},
                          {"and x29, x29, x16", "unproven"},
                          // Of Armv9.6: sttp x0, x1, [sp, #40], and a cbgt over a nop.
                          {".inst 0xe90287e0", "wrong"},
                          {".inst 0xf4020041; nop", "proved"}});
}

TEST(Instructions, SeveralSveRegistersAreSavedInOrder) {
  // d8 is saved at some multiple of VG from the CFA.
  const auto d8_at = [](int granules) {
    return fmt::format(".cfi_escape 0x10, 72, 7, 0x11, {}, 0x92, 46, 0, 0x1e, 0x22",
                       granules & 0x7f);
  };
  expect_verdicts({"aarch64", "-march=armv9-a+sve2p1",
                   "mov x9, sp; .cfi_def_cfa x9, 0; addvl sp, sp, #-2; ptrue pn8.b\n"
                   "st1b {z8.b, z9.b}, pn8, [sp]",
                   "movi d8, #0; ld1b {z8.b, z9.b}, pn8/z, [sp]; .cfi_restore d8; mov sp, x9; ret"},
                  {{d8_at(-16), "proved"}, {d8_at(-8), "wrong"}});
}

TEST(Instructions, ARowNamesTheKeyThatSignedTheReturnAddress) {
  const auto signed_by = [](const std::string& sign, const std::string& authenticate) {
    return sign + "; .cfi_negate_ra_state; nop; " + authenticate + "; .cfi_negate_ra_state";
  };
  const std::string key_b = ".cfi_b_key_frame\n";
  expect_verdicts(
      {"aarch64", "-march=armv9.5-a+pauth-lr", "", "ret"},
      {{signed_by("paciasp", "autiasp"), "proved"},
       {signed_by("pacia x30, sp", "xpaci x30"), "proved"},
       {key_b + signed_by("pacibsp", "autibsp"), "proved"},
       {signed_by("pacibsp", "autibsp"), "wrong"},
       {key_b + signed_by("paciasp", "autiasp"), "wrong"},
       {signed_by("pacia x30, x29", "autia x30, x29"), "wrong"},
       {signed_by("pacda x30, sp", "autda x30, sp"), "wrong"},
       {".cfi_escape 0x2c; 1: paciasppc; nop; .cfi_escape 0x2c; autiasppc 1b", "proved"},
       {".cfi_negate_ra_state; paciasp; autiasp; .cfi_negate_ra_state", "wrong"},
       {"1: paciasppc; .cfi_escape 0x2c; autiasppc 1b; .cfi_escape 0x2c", "proved"},
       {"paciasp; .cfi_escape 0x16, 34, 1, 0x31; autiasp; .cfi_restore 34", "proved"}});
}

TEST(Instructions, ARiscvVectorStoreGoesAsFarAsItsLength) {
  const Frame frame{"riscv64", "-march=rv64gcv",
                    "addi sp, sp, -48; .cfi_def_cfa_offset 48; sd ra, 32(sp); .cfi_offset ra, -16",
                    "ld ra, 32(sp); addi sp, sp, 48; .cfi_def_cfa_offset 0; .cfi_restore ra; ret"};
  expect_verdicts(frame, {{"vsetivli zero, 4, e64, m2, ta, ma; vse64.v v8, (sp)", "proved"},
                          {"vsetivli zero, 5, e64, m4, ta, ma; vse64.v v8, (sp)", "unproven"},
                          {"vsetvli a0, zero, e8, m1, ta, ma; vse8.v v8, (sp)", "unproven"},
                          {"vs1r.v v8, (sp)", "unproven"}});
}

TEST(Instructions, AttributesChooseWhatAnEncodingMeans) {
  const std::string zcmp = ".attribute arch, \"rv64imac_zcmp\"\n";
  const std::string push =
      "cm.push {ra, s0-s1}, -48; .cfi_def_cfa_offset 48; .cfi_offset ra, -24\n";
  expect_verdicts(
      {"riscv64", "-march=rv64imac_zcmp -mabi=lp64", zcmp + push, "cm.popret {ra, s0-s1}, 48"},
      {{".cfi_offset s0, -16; .cfi_offset s1, -8; cm.mvsa01 s0, s1", "proved"},
       {".cfi_offset s0, -8; .cfi_offset s1, -16", "wrong"},
       {"cm.mvsa01 s0, s1", "wrong"}});
  // The bytes of that push are otherwise a store of a floating-point register.
  expect_verdicts({"riscv64", "", "", "ret"}, {{".2byte 0xb866", "proved"}});

  const std::string cortex_m = ".eabi_attribute 7, 'M'; .syntax unified; .thumb";
  expect_verdicts(
      {"arm", "--target=thumbv8.1m.main-linux-eabi", cortex_m, "bx lr"},
      {{"mrs r0, primask; cpsid i; msr basepri, r0", "proved"},
       {"msr psp, r0", "unproven"},
       {"msr control, r0", "unproven"},
       {"clrm {r0, r4}", "wrong"},
       {"mov ip, lr; .cfi_register lr, ip; dls lr, r0; 1: nop; le lr, 1b; mov lr, ip", "proved"}});
}

TEST(Instructions, ABarrierAfterAReturnIsPadding) {
  expect_verdicts({"arm", "", ".syntax unified", "bx lr; dsb sy; isb"}, {{"nop", "proved"}});
  expect_verdicts({"aarch64", "-march=armv8.5-a", "", ""},
                  {{"ret; dsb sy; isb", "proved"}, {"ret; sb", "proved"}});
}

// The compiler's own rows are the oracle here.
TEST(Instructions, CodeForNewExtensionsIsProved) {
  const std::string scalable = source_path("corpus/stacks/scalable.c");
  const std::string frames = source_path("corpus/programs/frames.c");
  const std::vector<std::array<std::string, 3>> builds{
      {"x86_64", "-mapx-features=egpr,push2pop2,ppx,ndd,nf -fno-omit-frame-pointer", frames},
      {"aarch64", "-march=armv9.5-a+pauth-lr -mbranch-protection=pac-ret+pc", frames},
      {"aarch64", "-mharden-sls=all -mbranch-protection=pac-ret+b-key", frames},
      {"aarch64", "-march=armv9-a", scalable}};
  for (const auto& [arch, flags, source] : builds) {
    must_run(
        fmt::format("clang --target={} {} -O2 -fPIC -fasynchronous-unwind-tables -shared "
                    "-nostdlib -fuse-ld=lld {} -o built.so",
                    target(arch).triple, flags, source));
    const CheckSummary summary = check(Binary(map_file(scratch("built.so")))).summary;
    EXPECT_GT(summary.functions, 2);
    EXPECT_EQ(summary.proved, summary.functions) << arch << " " << flags;
  }
}

}  // namespace
}  // namespace unspool::test
