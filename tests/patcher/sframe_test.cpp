// Debian's assembler writes an earlier version than we do, which tests the reader.
// scripts/sweep-sframe holds both the reader and the writer to a binutils that knows version 3.
#include "tests/patcher/patching.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// What `lookup` says at each address of .text.
std::vector<llvm::json::Object> look_up_text(const std::string& file) {
  const Range text = Binary(map_file(scratch(file))).elf().find_section(".text")->range;
  std::string addresses;
  for (Address at = text.begin; at < text.end; ++at) addresses += fmt::format("{:x}\n", at);
  write_file("addresses", addresses);
  return unspool_json("lookup " + file + " <addresses");
}

// Returns at how many addresses .sframe has a row.
size_t expect_sframe_agrees_with_eh_frame(const std::string& file) {
  must_run("llvm-objcopy --rename-section .eh_frame=.hidden " + file + " only");
  const std::vector<llvm::json::Object> expected = look_up_text(file);
  std::vector<llvm::json::Object> found = look_up_text("only");
  size_t count = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (text_at(found[i], "kind") == "none") continue;
    EXPECT_EQ(text_at(found[i], "source"), "sframe");
    found[i]["source"] = "eh_frame";
    EXPECT_TRUE(found[i] == expected.at(i)) << text_at(found[i], "address");
    ++count;
  }
  return count;
}

class Sframe : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Sframe, testing::Values(target("x86_64"), target("aarch64")),
                         target_name);

TEST_P(Sframe, TheAssemblersIsReadAndChecked) {
  must_run(fmt::format(R"({0}gcc -O2 -shared -fPIC -nostdlib -Wa,--gsframe {1}/hops.S -o wrong.so
    {0}g++ -O2 -shared -fPIC -nostdlib -Wa,--gsframe {1}/crossing.cpp -o right.so)",
                       GetParam().gnu, source_path("corpus/patch")));
  EXPECT_GT(expect_sframe_agrees_with_eh_frame("right.so"), 200);
  EXPECT_EQ(number_at(summary_of("only"), "wrong"), 0);
  EXPECT_EQ(number_at(summary_of("wrong.so"), "wrong"), 2);  // once in each table

  patch_in_place("wrong.so");
  EXPECT_EQ(number_at(summary_of("wrong.so"), "wrong"), 0);
}

TEST_P(Sframe, OursSaysWhatEhFrameDoes) {
  compile_crossing(GetParam());
  must_run(GetParam().gnu + "g++ crossing.o hops.o -o program");
  EXPECT_EQ(number_at(patch_in_place("--sframe program"), "sframe_omitted_rows"), 0);
  EXPECT_GT(expect_sframe_agrees_with_eh_frame("program"), 500);
  EXPECT_EQ(number_at(summary_of("program"), "wrong"), 0);
  EXPECT_EQ(patch_in_place("--sframe program").getBoolean("changed"), false);
  EXPECT_TRUE(crosses(GetParam(), "program", "throw"));
}

TEST(SframeRows, ThoseThatTheFormatCannotHoldAreCounted) {
  // A CFA in rdx needs a flexible function. One that is loaded and then added to has no form at
  // all.
  must_run("cp " + assemble(target("x86_64"), R"(.globl f; .type f,@function
    f: .cfi_startproc
      lea -292(%rsp), %rdx
      .cfi_def_cfa %rdx, 300
      mov %rsp, -16(%rsp)
      .cfi_escape 0x0f, 5, 0x77, 0x70, 0x06, 0x23, 8
      nop
      .cfi_def_cfa %rsp, 8
      ret
      .cfi_endproc)") +
           " library");
  const llvm::json::Object result = patch_in_place("--sframe library");
  EXPECT_EQ(number_at(result, "sframe_rows"), 3);
  EXPECT_EQ(number_at(result, "sframe_omitted_rows"), 1);
  must_run("llvm-objcopy --rename-section .eh_frame=.hidden library");
  EXPECT_THAT(must_run("unspool dump library"),
              testing::AllOf(HasSubstr("rdx+300"), testing::Not(HasSubstr("[rsp-16]"))));
}

TEST(SframeRows, OtherArchitecturesAreRefused) {
  EXPECT_THAT(run("unspool patch --sframe -o out " + target("i386").libraries + "libdl.so.2").err,
              HasSubstr("SFrame is not defined for i386"));
}

}  // namespace
}  // namespace unspool::test
