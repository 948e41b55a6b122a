// The execution oracle: that it catches each kind of lie, and a slice of what scripts/oracle runs.
#include "base/text.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kOracle = UNSPOOL_BUILD_DIR "/oracle/unspool_oracle";

// Stands in for unspool. `check` reports `findings`, and `compile` runs the command `compile`.
void write_liar(const std::string& findings, const std::string& compile) {
  write_file("liar", fmt::format(R"(#!/bin/sh
    if [ "$1" = check ]; then echo '{{"findings":[{}]}}'; exit; fi
    for output; do :; done
    {} -o "$output")",
                                 findings, compile));
  must_run("chmod +x liar");
}

void record(const Target& target, const std::string& program) {
  must_run(fmt::format("{0} record -o {1}.trace --sysroot {2}.. --env LD_LIBRARY_PATH={2} -- {1}",
                       kOracle, program, target.libraries));
}

Ran judge_liar(const std::string& program) {
  return run(fmt::format("{0} judge --unspool ./liar --only '/{1}$' --functions 99 {1}.trace",
                         kOracle, program));
}

void build_main(const std::string& name, const std::string& push, const std::string& directive) {
  write_file(name + ".s", fmt::format(R"(
          .globl main
          .type main, @function
    main: .cfi_startproc
          {}
          {}
    here: xor %eax, %eax
          add $8, %rsp
          .cfi_def_cfa_offset 8
          ret
          .cfi_endproc
          .size main, .-main
          .section .note.GNU-stack, "", @progbits
    )",
                                      push, directive));
  must_run(fmt::format("x86_64-linux-gnu-gcc {0}.s -o {0}", name));
}

TEST(Oracle, RefutesAnAlarmAboutARightRow) {
  build_main("right", "sub $8, %rsp", ".cfi_def_cfa_offset 16");
  record(target("x86_64"), "right");
  const Binary binary(map_file(scratch("right")));
  const Address here = address_of(binary, "here");
  write_liar(fmt::format(R"({{"verdict":"wrong","register":"cfa","actual":"rsp+24",)"
                         R"("function_start":"{}","address":"{}","end":"{}"}})",
                         hex(address_of(binary, "main")), hex(here), hex(here + 2)),
             "unspool compile right --registers all");
  const Ran ran = judge_liar("right");
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.out, ContainsRegex("false-alarm x86_64 .*main .*" + hex(here) + " +xorl"));
}

TEST(Oracle, NoticesARightRowThatTheTableLacks) {
  build_main("right", "sub $8, %rsp", ".cfi_def_cfa_offset 16");
  record(target("x86_64"), "right");
  must_run("objcopy -R .eh_frame -R .eh_frame_hdr right bare");
  write_liar("", "unspool compile bare");
  EXPECT_THAT(judge_liar("right").out, ContainsRegex("lost-row x86_64 .*main at .*: 4 of its"));
}

TEST(Oracle, NoticesARepairThatWasMadeForOtherCode) {
  build_main("run", "sub $8, %rsp", "");
  build_main("other", "sub $24, %rsp", "");
  record(target("x86_64"), "run");
  write_liar("", "unspool compile other --repair");
  EXPECT_THAT(
      judge_liar("run").out,
      ContainsRegex("wrong-repair x86_64 .*cfa is rsp\\+16, but repaired has cfa=rsp\\+32"));
}

TEST(Oracle, RefusesATraceThatIsCutShort) {
  build_main("right", "sub $8, %rsp", ".cfi_def_cfa_offset 16");
  record(target("x86_64"), "right");
  const Ran ran = run(fmt::format("head -c -1 right.trace >cut && {} judge cut", kOracle));
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, HasSubstr("cut: cut short"));
}

class OracleOn : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, OracleOn, each_target(), target_name);

// With exceptions, longjmp, signals, coroutines and threads between the calls. In the second
// program, the first change of the CFA that each function describes is four bytes too large.
TEST_P(OracleOn, TellsRightRowsFromWrongOnesHoweverFunctionsAreLeft) {
  must_run(fmt::format(
      R"({0}g++ -O1 -g -fasynchronous-unwind-tables -Dtake_exits=main -w -S {1} -o right.s
      awk '/.cfi_startproc/ {{ first = 1 }} first && /.cfi_def_cfa_offset/ {{ $2 += 4; first = 0 }} 1' right.s >wrong.s
      for name in right wrong; do {0}g++ $name.s -o $name || exit; done)",
      GetParam().gnu, source_path("corpus/oracle/exits.cc")));
  record(GetParam(), "right");
  write_liar("", "unspool compile right");
  const std::string report = judge_liar("right").out;
  EXPECT_THAT(report, HasSubstr(" instructions in 1 trace"));

  // Only the rows differ, so the trace serves for both. No exception would get through these.
  must_run("cp wrong right");
  const Ran ran = judge_liar("right");
  for (const char* function :
       {"thrower", "catcher", "lander", "on_signal", "yield", "thread_main"}) {
    EXPECT_THAT(ran.out,
                ContainsRegex(fmt::format("[0-9]{}[^\n]* at [^\n]*\n[^\n]*cfa is", function)));
    EXPECT_THAT(report,
                Not(ContainsRegex(fmt::format("[0-9]{}[^\n]* at [^\n]*\n[^\n]*cfa is", function))));
  }
}

// On arm, exceptions need exidx, which stays; the new rows are in .debug_frame.
TEST_P(OracleOn, FindsNoFaultInTheDirectivesThatFixWrites) {
  must_run(fmt::format(
      R"({0}g++ -O2 -g -fasynchronous-unwind-tables -Dtake_exits=main -w -S {1} -o - |
        grep -vE '\.cfi_(def_|offset|restore|remember)' >a.s
      unspool fix a.s --in-place -- {0}gcc && {0}g++ a.s -o fixed)",
      GetParam().gnu, source_path("corpus/oracle/exits.cc")));
  record(GetParam(), "fixed");
  // With no findings and no repair, any wrong row is a false proof.
  write_liar("", "unspool compile fixed --registers all");
  const Ran ran = judge_liar("fixed");
  EXPECT_EQ(ran.exit, 0) << ran.out;
  EXPECT_THAT(ran.out, HasSubstr(" instructions in 1 trace"));
}

TEST_P(OracleOn, FindsNoFaultInASliceOfTheMatrix) {
  const Ran ran = run(fmt::format(
      "ORACLE={} ORACLE_DIR=. {} '^{}.(no-tables.gcc|frame-pointer.clang-19)$' --only /program",
      kOracle, source_path("scripts/oracle"), GetParam().name));
  EXPECT_EQ(ran.exit, 0) << ran.out << ran.err;
  EXPECT_THAT(ran.out, ContainsRegex(" [0-9]{4,} +(9[5-9]|100)\\.[0-9]+% .* all\n"));
}

}  // namespace
}  // namespace unspool::test
