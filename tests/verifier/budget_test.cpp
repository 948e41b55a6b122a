#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

void build_object(const std::string& name, const std::string& code) {
  write_file(name + ".c", "#include \"corpus/bpf/common.h\"\n" + code);
  must_run(
      fmt::format("clang --target=bpf -mcpu=v3 -O2 -g -ffreestanding -I'{0}' -idirafter "
                  "/usr/include/$(cc -dumpmachine) -c {1}.c -o {1}.o",
                  source_path(""), name));
}

// Each turn takes four instructions.
std::string counting_to(int turns) {
  return fmt::format(R"(PROGRAM(count) {{
      asm volatile("r1 = 0; 1: r1 += 1; r2 = r1; r2 = r1; if r1 < {} goto 1b" : : : "r1", "r2");
      return 0;
    }})",
                     turns);
}

std::pair<int, llvm::json::Object> budget(const std::string& arguments) {
  const Ran ran = run("unspool budget --format json " + arguments);
  return {ran.exit, parse_json_lines(ran.out).at(0)};
}

TEST(BudgetProgram, AMapMayBeOfATypeThatIsNewerThanOurHeaders) {
  build_object("new", R"(struct { __uint(type, 1000); } novel SEC(".maps");)" + counting_to(10));
  EXPECT_EQ(budget("--program new.o").first, 0);
}

class Budget : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Budget, each_target(), target_name);

TEST_P(Budget, AFrameOfTheSystemLibrariesIsCheap) {
  const auto budgets =
      unspool_json(fmt::format("budget {0}/libc.so.6 {0}/libstdc++.so.6", GetParam().libraries));
  ASSERT_EQ(budgets.size(), 2);
  for (const auto& each : budgets) {
    EXPECT_EQ(each.getBoolean("fits"), true);
    EXPECT_LE(number_at(object_at(each, "insns_per_frame"), "mean"), 210);
    EXPECT_LE(number_at(object_at(each, "insns_per_frame_warm"), "mean"), 70);
    EXPECT_LE(number_at(each, "helper_calls_per_frame"), 1);
    EXPECT_GE(number_at(each, "max_frames"), 512);
    EXPECT_LT(number_at(each, "processed_insns"), number_at(each, "processed_limit") / 4);
  }
}

TEST(BudgetProgram, NearTheLimitIsTooCloseToCallAndPastItNamesTheLoop) {
  build_object("near", counting_to(230'000));
  const auto [near_exit, near] = budget("--program near.o");
  EXPECT_EQ(near_exit, 1);
  EXPECT_TRUE(near.get("fits")->getAsNull());

  build_object("past", counting_to(260'000));
  const auto [past_exit, past] = budget("--program past.o --kernel 6.12.3-amd64");
  EXPECT_EQ(past_exit, 1);
  EXPECT_EQ(past.getBoolean("fits"), false);
  EXPECT_EQ(text_at(past, "kernel"), "6.12");
  EXPECT_EQ(text_at(objects_at(past, "spenders").at(0), "loop"), "past.c:3");
}

TEST(BudgetProgram, AgainstGivesTheChange) {
  build_object("old", counting_to(100));
  build_object("new", counting_to(150));
  const auto [exit, result] = budget("--program new.o --against old.o");
  EXPECT_EQ(exit, 0);
  EXPECT_EQ(number_at(object_at(result, "against"), "program_insns_change"), 0);
  EXPECT_EQ(number_at(object_at(result, "against"), "processed_insns_change"), 50 * 4);
}

TEST(BudgetProgram, WhatTheModelCannotFollowHasNoVerdict) {
  build_object("odd", "PROGRAM(odd) { return ((long (*)(void))9999)(); }");
  const auto [exit, result] = budget("--program odd.o");
  EXPECT_EQ(exit, 2);
  EXPECT_TRUE(result.get("fits")->getAsNull());
  EXPECT_TRUE(result.get("processed_insns")->getAsNull());
  EXPECT_THAT(text_at(result, "reason"), HasSubstr("helper 9999"));
}

// A program whose loop takes four instructions for each of `turns`, a question about the kernel.
void build_asking(const std::string& turns) {
  build_object("asks", fmt::format(R"(#include <bpf/bpf_core_read.h>
    struct gadget___mine {{ int old; short bits : 3; }} __attribute__((preserve_access_index));
    enum colour {{ RED, BLUE }};
    extern bool CONFIG_GADGETS __kconfig __weak;
    extern void polish(void) __ksym __weak;
    PROGRAM(asks) {{
      const struct gadget___mine* gadget = 0;
      asm volatile("r1 = 0; 1: r1 += 1; r2 = r1; r2 = r1; if r1 < %0 goto 1b"
                   : : "r"((uint64_t)({})) : "r1", "r2");
      return 0;
    }})",
                                   turns));
}

TEST(BudgetProgram, TheKernelsTypesAnswerQuestions) {
  build_object("kernel", R"(struct gadget { char pad[90]; struct { int bits : 5; }; } gadget;
                            enum colour { GREEN, BLUE = 70 } colour;)");
  must_run(UNSPOOL_LLVM_TOOLS "/llvm-objcopy --dump-section .BTF=kernel.btf kernel.o");
  for (const auto& [question, answer] :
       {std::pair("bpf_core_type_size(struct gadget___mine)", 96),
        {"bpf_core_type_exists(struct gadget___mine)", 1},
        {"bpf_core_field_exists(gadget->old)", 0},
        {"__builtin_preserve_field_info(gadget->bits, BPF_FIELD_BYTE_SIZE)", 4},
        {"__builtin_preserve_field_info(gadget->bits, BPF_FIELD_RSHIFT_U64)", 59},
        {"bpf_core_enum_value_exists(enum colour, RED)", 0},
        {"bpf_core_enum_value(enum colour, BLUE)", 70}}) {
    build_asking(fmt::format("100 * {}", question));
    for (const char* types : {"kernel.o", "kernel.btf"}) {
      const auto result = budget(fmt::format("--program asks.o --btf {}", types)).second;
      EXPECT_EQ(static_cast<int>(number_at(result, "processed_insns")) / 400, answer) << question;
    }
  }
}

TEST(BudgetProgram, AnOpenQuestionIsJudgedByItsWorstAnswer) {
  build_object("kernel", "int unrelated;");
  for (const auto& [question, supposition] :
       {std::pair("!bpf_core_field_exists(gadget->old)", "without gadget___mine.old"),
        {"CONFIG_GADGETS && !polish", "with CONFIG_GADGETS and without polish"}}) {
    build_asking(fmt::format("{} ? 260000 : 1", question));
    const auto [exit, result] = budget("--program asks.o --btf kernel.o --kernel 6.12");
    EXPECT_EQ(exit, 1);
    EXPECT_EQ(result.getBoolean("fits"), false);
    EXPECT_THAT(text_at(result, "reason"), HasSubstr(supposition));
  }
  build_asking("bpf_core_type_size(struct gadget___mine)");
  const auto [exit, result] = budget("--program asks.o --btf kernel.o");
  EXPECT_EQ(exit, 2);
  EXPECT_THAT(text_at(result, "reason"), HasSubstr("--btf"));
}

TEST(BudgetProgram, BetweenTwoModelsAVerdictNeedsBoth) {
  build_object("small", counting_to(100));
  const auto [exit, agreed] = budget("--program small.o --kernel 6.8.0-45-generic");
  EXPECT_EQ(exit, 0);
  EXPECT_EQ(text_at(agreed, "kernel"), "6.8");

  // Only 6.1 rounds these frames up past the limit.
  build_object("rounded", R"(
    __attribute__((noinline)) static int inner(int i) { volatile char a[260]; asm("" : : "r"(a)); return a[0] = i; }
    PROGRAM(outer) { volatile char a[232]; asm("" : : "r"(a));
                     return (a[0] = context->pc) + inner(context->sp); })");
  EXPECT_EQ(budget("--program rounded.o --kernel 6.1").second.getBoolean("fits"), false);
  EXPECT_EQ(budget("--program rounded.o --kernel 6.12").second.getBoolean("fits"), true);
  const auto [split_exit, split] = budget("--program rounded.o --kernel 6.6");
  EXPECT_EQ(split_exit, 1);
  EXPECT_TRUE(split.get("fits")->getAsNull());
  EXPECT_THAT(text_at(split, "reason"), HasSubstr("disagree: on Linux 6.1,"));
}

TEST(BudgetProgram, RecursionDoesNotFit) {
  build_object("again", R"(
    __attribute__((noinline)) static int again(int n) { return n > 0 ? again(n - 1) * 3 + again(n / 2) : 1; }
    PROGRAM(outer) { return again(context->pc); })");
  const auto [exit, result] = budget("--program again.o");
  EXPECT_EQ(exit, 1);
  EXPECT_THAT(text_at(result, "reason"), HasSubstr("frames in a chain of calls"));
}

TEST(BudgetProgram, AProgramCanBeAStaticFunction) {
  build_object("local", "static " + counting_to(100));
  EXPECT_GT(number_at(budget("--program local.o").second, "processed_insns"), 400);
}

TEST(BudgetProgram, BadUsageAndBadInputSayWhy) {
  build_object("good", counting_to(1));
  must_run("head -c 300 good.o > cut.o");
  for (const auto& [arguments, message] :
       {std::pair("", "either an INPUT or --program"),
        {"--program cut.o", "cut.o: "},
        {"--program good.c", "not an eBPF object"},
        {"--program good.o --against cut.o", "cut.o: "},
        {"--program good.o --kernel 6.13", "choose from 6.1 to 6.12"},
        {"--program good.o --kernel 5.15", "choose from 6.1 to 6.12"},
        {"--program good.o --kernel 6.1x", "choose from 6.1 to 6.12"},
        {"--program good.o --btf good.c", "good.c: neither BTF nor an ELF file"},
        {"--program good.o --btf absent", "absent: No such file"},
        {"good.o --btf good.o", "--btf needs --program"},
        {"--program good.o --max-bytes 1", "apply to an INPUT"}}) {
    const Ran ran = run(fmt::format("unspool budget {}", arguments));
    EXPECT_EQ(ran.exit, 2) << arguments;
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST(BudgetProfile, NamesTheFunctionsThatEachPeerLoses) {
  std::string source;
  for (const auto& [name, directive] : {std::pair("plain", "def_cfa_offset 16"),
                                        {"in_r11", "def_cfa %r11, 8"},
                                        {"in_rbx", "def_cfa %rbx, 8"},
                                        {"huge", "def_cfa_offset 70000"}}) {
    source += fmt::format(
        ".globl {0}; .type {0}, @function; {0}: .cfi_startproc; nop; .cfi_{1}; ret; "
        ".cfi_endproc; .size {0}, . - {0}\n",
        name, directive);
  }
  const auto results =
      unspool_json("budget --profile otel,lightswitch " + assemble(target("x86_64"), source));
  const auto lost = [&](size_t index) {
    std::vector<std::string> names;
    for (const auto& each : objects_at(results.at(index), "cannot_unwind"))
      names.push_back(text_at(each, "function"));
    return names;
  };
  EXPECT_THAT(lost(0), testing::ElementsAre("in_rbx"));
  EXPECT_THAT(lost(1), testing::ElementsAre("in_r11", "in_rbx", "huge"));
  EXPECT_EQ(number_at(results[0], "map_bytes"), 256 * 8);
  EXPECT_EQ(number_at(results[1], "map_bytes"), (4 * 2 + 1) * 8);
}

TEST(BudgetProfile, AnArchitectureOrADepthThatAPeerLacksDoesNotFit) {
  const auto [exit, result] =
      budget("--profile otel " + target("riscv64").libraries + "/libc.so.6");
  EXPECT_EQ(exit, 1);
  EXPECT_THAT(text_at(result, "reason"), HasSubstr("riscv64"));
  const std::string libc = target("x86_64").libraries + "/libc.so.6";
  EXPECT_EQ(budget("--profile lightswitch --min-frames 200 " + libc).first, 0);
  EXPECT_EQ(budget("--profile lightswitch --min-frames 201 " + libc).first, 1);
}

}  // namespace
}  // namespace unspool::test
