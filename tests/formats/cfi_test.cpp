// .eh_frame written byte by byte, in the forms that assemblers do not produce.
#include "compiler/compile.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Assembly for records that describe the 256 bytes at `f`.
class EhFrame {
 public:
  EhFrame& cie(const std::string& augmentation, const std::string& data,
               const std::string& initial = "0x0c, 7, 8, 0x90, 1") {
    text_ += fmt::format("cie{}:\n", ++cies_);
    return record(fmt::format(".long 0\n.byte 1\n.asciz \"{}\"\n.byte 1, 0x78, 16\n{}\n.byte {}",
                              augmentation, augmentation.empty() ? "" : sized(data), initial));
  }
  EhFrame& usual_cie() { return cie("zR", ".byte 0x1b"); }

  EhFrame& raw_fde(const std::string& body) {
    return record(fmt::format(".long . - cie{}\n{}", cies_, body));
  }
  EhFrame& fde(int begin, int size, const std::string& program) {
    return raw_fde(fmt::format(".long f + {} - ., {}\n.byte 0\n.byte {}", begin, size, program));
  }
  EhFrame& with_64_bit_lengths() { return wide_ = true, *this; }

  // The linker would rewrite a section named .eh_frame, so it gets that name afterwards.
  std::string link() const {
    write_file("raw.s", ".text\n.balign 64\nf: .fill 256, 1, 0xc3\n.section .frames, \"a\"\n" +
                            text_ + ".long 0\n");
    must_run(
        "clang -nostdlib -static -fuse-ld=lld -Wl,-e,0,-Ttext=0x10000 raw.s -o raw && objcopy "
        "--rename-section .frames=.eh_frame raw");
    return scratch("raw");
  }

  // Each as "begin-end rule", from f.
  std::vector<std::string> rows() const {
    std::vector<std::string> rows;
    for (const auto& row : unspool_json("dump " + link())) {
      std::string text = fmt::format("{}-{} ", address_at(row, "address") - 0x10000,
                                     address_at(row, "end") - 0x10000);
      const std::string kind = text_at(row, "kind");
      if (kind != "rule")
        text += kind + (kind == "unsupported" ? " " + text_at(row, "reason") : "");
      if (kind == "rule") text += text_at(row, "cfa");
      if (kind == "rule" && text_at(row, "ra") != "[cfa-8]") text += " ra=" + text_at(row, "ra");
      if (kind == "rule" && !object_at(row, "saved").empty())
        text += " rbp=" + text_at(object_at(row, "saved"), "rbp");
      if (row.get("sp") != nullptr) text += " sp=" + text_at(row, "sp");
      rows.push_back(text);
    }
    return rows;
  }

 private:
  static std::string sized(const std::string& data) {
    return ".byte 4f - 3f\n3:\n" + data + "\n4:";
  }
  EhFrame& record(const std::string& body) {
    text_ += fmt::format("{} 2f - 1f\n1:\n{}\n.balign 4, 0\n2:\n",
                         wide_ ? ".long -1\n.quad" : ".long", body);
    return *this;
  }

  std::string text_;
  int cies_ = 0;
  bool wide_ = false;
};

TEST(Cfi, EveryKindOfRegisterRule) {
  EXPECT_THAT(
      EhFrame()
          .usual_cie()
          .fde(0, 12,
               "0x86, 2,  0x41,"                 // offset
               "0x05, 6, 3,  0x02, 1,"           // offset_extended, advance_loc1
               "0x11, 6, 0x7f,  0x03, 1, 0,"     // offset_extended_sf, advance_loc2
               "0x2f, 6, 2,  0x04, 1, 0, 0, 0,"  // GNU_negative_offset_extended, advance_loc4
               "0x14, 6, 2,  0x41,"              // val_offset
               "0x15, 6, 0x7e,  0x41,"           // val_offset_sf
               "0x09, 6, 3,  0x41,"              // register
               "0x07, 6,  0x41,"                 // undefined
               "0x08, 6,  0x41,"                 // same_value
               "0x10, 6, 2, 0x77, 8,  0x41,"     // expression
               "0x16, 6, 2, 0x23, 4,  0x41,"     // val_expression
               "0x06, 6,  0x2e, 8")              // restore_extended, GNU_args_size
          .rows(),
      ElementsAre("0-1 rsp+8 rbp=[cfa-16]", "1-2 rsp+8 rbp=[cfa-24]", "2-3 rsp+8 rbp=[cfa+8]",
                  "3-4 rsp+8 rbp=[cfa+16]", "4-5 rsp+8 rbp=cfa-16", "5-6 rsp+8 rbp=cfa+16",
                  "6-7 rsp+8 rbp=rbx", "7-8 rsp+8 rbp=undefined", "8-9 rsp+8",
                  "9-10 rsp+8 rbp=[rsp+8]", "10-11 rsp+8 rbp=cfa+4", "11-12 rsp+8"));
}

TEST(Cfi, AnyRegisterOrWordOfMemoryCanBeTheCfa) {
  EXPECT_THAT(
      EhFrame()
          .usual_cie()
          .fde(0, 8,
               "0x12, 10, 0x7e,  0x41,"        // def_cfa_sf r10
               "0x0d, 3,  0x13, 0x7d,  0x41,"  // def_cfa_register rbx, def_cfa_offset_sf
               "0x0f, 7, 0x77, 0x80, 0x80, 0x10, 0x06, 0x23, 56,  0x41,"  // a load from a large
                                                                          // offset
               "0x0f, 8, 0x38, 0x32, 0x1e, 0x76, 0, 0x16, 0x1c, 0x96,  0x41,"  // 8 * 2, swapped and
                                                                               // subtracted
               "0x0c, 5, 0,  0x09, 7, 8,  0x09, 16, 1,  0x41,"                 // as in longjmp
               "0xc7, 0xd0,  0x0f, 5, 0x77, 0, 0x79, 0, 0x22,  0x41,"  // the sum of two registers
               "0x0c, 7, 0x80, 0x80, 0x80, 0x80, 0x10,  0x41,"
               "0x07, 16")
          .rows(),
      ElementsAre("0-1 r10+16", "1-2 rbx+24", "2-3 [rsp+262144]+56", "3-4 rbp-16",
                  "4-5 rdi ra=rdx sp=r8", "5-6 rsp+1*r9", "6-7 unsupported offset-too-large",
                  "7-8 end"));
}

TEST(Cfi, APltsThresholdComesFromItsExpression) {
  const auto plt = [](int threshold) {
    return EhFrame()
        .usual_cie()
        .fde(0, 32,
             fmt::format("0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, {}, 0x2a, 0x33, 0x24, 0x22",
                         0x30 + threshold))
        .rows();
  };
  EXPECT_THAT(plt(11), ElementsAre("0-11 rsp+8", "11-16 rsp+16", "16-27 rsp+8", "27-32 rsp+16"));
  EXPECT_THAT(plt(9), ElementsAre("0-9 rsp+8", "9-16 rsp+16", "16-25 rsp+8", "25-32 rsp+16"));
}

TEST(Cfi, RememberedStatesNest) {
  std::string program;
  for (int depth = 1; depth <= 20; ++depth) program += fmt::format("0x0a, 0x0e, {}, ", 8 + depth);
  for (int depth = 0; depth < 19; ++depth) program += "0x0b, ";
  EXPECT_THAT(EhFrame().usual_cie().fde(0, 2, program + "0x41, 0x0b").rows(),
              ElementsAre("0-1 rsp+9", "1-2 rsp+8"));
}

TEST(Cfi, EveryPointerEncodingAndAugmentation) {
  for (const auto& [encoding, range] :
       std::vector<std::pair<int, std::string>>{{0x00, ".quad f, 4"},
                                                {0x01, ".uleb128 0x10000, 4"},
                                                {0x03, ".long f, 4"},
                                                {0x04, ".quad f, 4"},
                                                {0x09, ".sleb128 0x10000, 4"},
                                                {0x0b, ".long f, 4"},
                                                {0x1c, ".quad f - ., 4"},
                                                {0x22, ".short 0, 4"},
                                                {0x50, ".balign 8, 0\n.quad f, 4"}}) {
    EXPECT_THAT(
        EhFrame().cie("zR", fmt::format(".byte {}", encoding)).raw_fde(range + "\n.byte 0").rows(),
        ElementsAre("0-4 rsp+8"))
        << encoding;
  }
  EXPECT_THAT(
      EhFrame().cie("", "").raw_fde(".quad f, 4\n.byte 1\n.quad f + 2\n.byte 0x0e, 16").rows(),
      ElementsAre("0-2 rsp+8", "2-4 rsp+16"));
  EXPECT_THAT(EhFrame()
                  .cie("zPLRX", ".byte 0x9b\n.long 0\n.byte 0x1b, 0x1b, 7")
                  .raw_fde(".long f - ., 4\n.byte 4\n.long 0")
                  .rows(),
              ElementsAre("0-4 rsp+8"));
  EXPECT_THAT(EhFrame().cie("zRS", ".byte 0x1b").fde(0, 4, "0").rows(), ElementsAre("0-4 signal"));
  EXPECT_THAT(EhFrame().with_64_bit_lengths().usual_cie().fde(0, 4, "0x0e, 16").rows(),
              ElementsAre("0-4 rsp+16"));
}

TEST(Cfi, EntriesMayBeUnsortedEmptyOrNested) {
  EXPECT_THAT(
      EhFrame()
          .usual_cie()
          .fde(100, 4, "0x0e, 32")
          .fde(100, 0, "0")
          .fde(0, 30, "0x0e, 16, 0x55, 0x0e, 40")
          .fde(10, 5, "0x0e, 24")
          .rows(),
      ElementsAre("0-10 rsp+16", "10-15 rsp+24", "15-21 rsp+16", "21-30 rsp+40", "100-104 rsp+32"));
}

TEST(Cfi, AShortFunctionWithoutAnEntryHasNoRule) {
  EXPECT_THAT(EhFrame().usual_cie().fde(0, 4, "0").fde(5, 4, "0").rows(),
              ElementsAre("0-4 rsp+8", "5-9 rsp+8"));
}

TEST(Cfi, ACorruptFdeCostsOnlyItsFunction) {
  for (const char* program : {"0x41, 0x3e", "0x0b", "0x0f, 40", "0x0f, 1, 0x22"}) {
    const EhFrame frames = EhFrame().usual_cie().fde(0, 4, "0").fde(4, 4, program).fde(8, 4, "0");
    EXPECT_THAT(frames.rows(),
                ElementsAre("0-4 rsp+8", "4-8 unsupported corrupt-entry", "8-12 rsp+8"));
    const Ran compiled = run("unspool compile raw");
    EXPECT_EQ(compiled.exit, 0);
    EXPECT_THAT(compiled.err, HasSubstr("corrupt eh_frame entry for the function at 0x10004"));
    EXPECT_EQ(run("unspool check raw").exit, 1);
  }
}

TEST(Cfi, TheIndexGetsPastAnFdeWithABadLengthOrPointer) {
  const std::string path = target("x86_64").libraries + "libc.so.6";
  const Binary sound(map_file(path));
  const RowSource& source = *sound.sources()[0];
  const size_t fde =
      source.contents().data() - sound.elf().file().bytes.data() + source.entries()[500].offset;
  for (const auto& [offset, byte] :
       {std::pair(0, '\x04'), {1, '\x10'}, {3, '\x7f'}, {5, '\x01'}, {15, '\x7f'}}) {
    std::string bytes = read_file(path);
    bytes[fde + offset] = static_cast<char>(offset == 5 ? bytes[fde + offset] ^ byte : byte);
    const Compiled compiled = compile(Binary(map_file(write_file("libc.so", bytes))), {});
    EXPECT_EQ(compiled.damage.size(), 1) << offset;
    EXPECT_GE(compiled.sidecar.header().functions, source.entries().size() - 1) << offset;
  }
}

TEST(Cfi, ACorruptCieRefusesTheFile) {
  for (const EhFrame& frames :
       {EhFrame().cie("zR", ".byte 0x1b", "0x3e"), EhFrame().cie("zR", ".byte 0x17"),
        EhFrame().cie("zXR", ".byte 1, 0x1b")}) {
    const Ran ran = run("unspool compile " + EhFrame(frames).fde(0, 4, "0").link());
    EXPECT_EQ(ran.exit, 2);
    EXPECT_THAT(ran.err, HasSubstr("raw: corrupt CIE"));
  }
}

// As BOLT leaves a function that it has rewritten in place. lld puts only the first in its index.
TEST(EhFrameHdr, ChoosesBetweenTwoFdesForOneAddress) {
  const std::string path = assemble(target("x86_64"), R"(
    f:    push %rbx
          pop %rbx
          ret
          .fill 13, 1, 0xcc
          .section .eh_frame, "a", @unwind
    cie:  .long 20, 0
          .byte 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
    new:  .long 20, new + 4 - cie, f - ., 3
          .byte 0, 0x41, 0x0e, 16, 0x41, 0x0e, 8, 0
    old:  .long 20, old + 4 - cie, f - ., 16
          .byte 0, 0x45, 0x0e, 16, 0x4a, 0x0e, 8, 0)");
  const Binary binary(map_file(path));
  ASSERT_EQ(binary.sources()[0]->entries().size(), 1);
  EXPECT_THAT(must_run("unspool lookup " + path + " f+1"), HasSubstr("cfa=rsp+16"));
}

}  // namespace
}  // namespace unspool::test
