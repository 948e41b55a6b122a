// Input past each limit in docs/limits.md, and input that would multiply the work below them.
#include <llvm/Support/Compression.h>

#include "base/text.h"
#include "formats/elf/symbol_finder.h"
#include "fuzz/elf_builder.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using namespace fuzz;
using namespace std::string_literals;
using testing::HasSubstr;

constexpr Address kText = 0x10000;
constexpr uint8_t kAdvanceByOne = 0x41;

std::string repeat(const std::string& text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

ElfPlan with_code(const std::string& code) {
  return {find_arch("x86_64"), {{".text", kText, code, SHF_ALLOC | SHF_EXECINSTR}}};
}

// Records for .debug_frame.
std::string record(const std::string& body) { return raw<uint32_t>(body.size()) + body; }
std::string cie(const std::string& more = "") {
  return record(raw(~0U) + "\1\0\1\x78\x10\x0c\7\x08\x90\1"s + more);
}
std::string fde(Address begin, uint64_t size, const std::string& program = "", uint32_t cie = 0) {
  return record(raw(cie) + raw(begin) + raw(size) + program);
}

std::string with_frames(ElfPlan plan, const std::string& frames, uint64_t flags = 0) {
  plan.sections.push_back({".debug_frame", 0, frames, flags});
  return build_elf(plan);
}

// What `check` says, with 2 GiB to work in unless a sanitizer needs the address space.
Ran check(const std::string& elf) {
  write_file("input", elf);
  return run(
      "if (ulimit -v 2097152; unspool --version) >/dev/null 2>&1; then ulimit -v 2097152; fi\n"
      "unspool check input -j 2");
}

MATCHER_P(IsRefusedFor, cause, "") {
  *result_listener << "exit " << arg.exit << ": " << arg.err;
  return arg.exit == 2 && arg.err.contains(cause);
}

// Makes every header of a table like its `model`th.
template <class Header>
void clone_headers(std::string& elf, uint64_t table, size_t model, size_t count) {
  elf.replace(table + model * sizeof(Header), count * sizeof(Header),
              repeat(elf.substr(table + model * sizeof(Header), sizeof(Header)), count));
}

TEST(Limits, HeadersCannotNameTheSameBytesOverAndOver) {
  constexpr size_t kCopies = 50;
  ElfPlan plan = with_code(repeat("\xc3", 1 << 16));
  plan.sections.resize(kCopies, {".other", 0, "x"});
  std::string sections = build_elf(plan);
  std::string segments = sections;
  const auto header = ByteReader(bytes_of(sections)).read<Elf64_Ehdr>();
  clone_headers<Elf64_Shdr>(sections, header.e_shoff, 1, kCopies);
  EXPECT_THAT(check(sections), IsRefusedFor("its sections overlap"));

  segments.replace(header.e_phoff, sizeof(uint32_t), raw<uint32_t>(PT_NOTE));
  clone_headers<Elf64_Phdr>(segments, header.e_phoff, 0, kCopies);
  EXPECT_THAT(check(segments), IsRefusedFor("its segments overlap"));
}

TEST(Limits, Sections) {
  constexpr uint64_t kCount = 65'537;
  std::string elf = build_elf(with_code("\xc3"));
  auto header = ByteReader(bytes_of(elf)).read<Elf64_Ehdr>();
  header.e_shnum = 0;  // the first section header has the count
  elf.replace(0, sizeof header, raw(header));
  elf.replace(header.e_shoff + offsetof(Elf64_Shdr, sh_size), sizeof kCount, raw(kCount));
  elf.resize(header.e_shoff + kCount * sizeof(Elf64_Shdr));
  EXPECT_THAT(check(elf), IsRefusedFor("sections pass the limit of 65536"));
}

TEST(Limits, PackedRelocationsCannotOutnumberTheWordsOfTheFile) {
  const std::string table = raw(kText) + repeat("\xff", 4096);
  ElfPlan plan = with_code("\xc3");
  plan.sections.push_back({".relr.dyn", 0x20000, table});
  const std::array<uint64_t, 4> dynamic{DT_RELR, 0x20000, DT_RELRSZ, table.size()};
  plan.sections.push_back({".dynamic", 0x30000, raw(dynamic), SHF_ALLOC, SHT_DYNAMIC, PT_DYNAMIC});
  EXPECT_THAT([&] { ElfFile(file_in_memory(build_elf(plan))).relocations(); },
              testing::ThrowsMessage<Error>(HasSubstr("too many relocations")));
}

TEST(Limits, ACompressionBomb) {
  const std::string zeros(4 << 20, '\0');
  llvm::SmallVector<uint8_t> stream;
  llvm::compression::zlib::compress(llvm::arrayRefFromStringRef(zeros), stream);
  for (const uint64_t claimed : {zeros.size(), uint64_t{1} << 30, ~uint64_t{0}}) {
    const std::string section =
        raw(Elf64_Chdr{ELFCOMPRESS_ZLIB, 0, claimed, 1}).append(as_text(stream));
    EXPECT_THAT(check(with_frames(with_code("\xc3"), section, SHF_COMPRESSED)),
                IsRefusedFor("would decompress to"));
  }
}

TEST(Limits, FdesMayOverlapButNotByTheThousand) {
  const ElfPlan plan = with_code(repeat("\x90", 9'999) + "\xc3");
  EXPECT_THAT(check(with_frames(plan, cie() + repeat(fde(kText, 10'000), 8))).out,
              HasSubstr("8 functions: 8 proved"));
  EXPECT_THAT(check(with_frames(plan, cie() + repeat(fde(kText, 10'000), 1000))),
              IsRefusedFor("overlap so much"));
}

TEST(Limits, CiesInsideEachOtherAreNotAllRun) {
  // Each hides the header of the next in an expression that is not understood, and they share their
  // tail.
  std::string nest(1 << 14, '\0');
  const size_t header_size = cie().size();
  const std::string skip_header = "\x16\x70"s + raw<uint8_t>(1 + header_size) + "\xff";
  std::string fdes;
  for (size_t depth = 0; depth < 100; ++depth) {
    nest = cie((depth == 0 ? "" : skip_header) + nest);
    fdes += fde(kText + depth, 1, "", depth * (header_size + skip_header.size()));
  }
  const Ran ran = check(with_frames(with_code(repeat("\xc3", 100)), nest + fdes));
  EXPECT_THAT(ran.out, HasSubstr("100 functions: 4 proved, 96 wrong"));
}

TEST(Limits, RowsOfOneEntry) {
  const auto with_rows = [](size_t count) {
    write_file("input",
               with_frames(with_code(repeat("\x90", count)),
                           cie() + fde(kText, count, repeat(raw<uint8_t>(kAdvanceByOne), count))));
    return run("unspool compile input").err;
  };
  EXPECT_EQ(with_rows(1 << 18), "");
  EXPECT_THAT(with_rows((1 << 18) + 1), HasSubstr("its rows pass the limit of 262144"));
}

TEST(Limits, RememberedStates) {
  const auto nested = [](size_t depth) {
    return check(with_frames(with_code("\xc3"), cie() + fde(kText, 1, repeat("\x0a", depth)))).out;
  };
  EXPECT_THAT(nested(4096), HasSubstr("1 proved"));
  EXPECT_THAT(nested(4097), HasSubstr("nest more than 4096 deep"));
}

TEST(Limits, TheLargestOffsetsAreKept) {
  const std::string cfa_offset = "\x0e\xff\xff\xff\xff\x07";
  const std::string saved_rbp = "\x86\xff\xff\xff\x7f";
  write_file("input",
             with_frames(with_code("\xc3"), cie() + fde(kText, 1, cfa_offset + saved_rbp)));
  EXPECT_THAT(must_run("unspool dump input"),
              HasSubstr("cfa=rsp+2147483647 ra=[cfa-8] rbp=[cfa-2147483640]"));
}

TEST(Limits, CodeFarApartCostsNothingForTheGap) {
  constexpr Address kFar = Address{1} << 62;
  ElfPlan plan = with_code("\xc3");
  plan.sections.push_back({".far", kFar, "\xc3", SHF_ALLOC | SHF_EXECINSTR});
  EXPECT_THAT(check(with_frames(plan, cie() + fde(kText, 1) + fde(kFar, 1))).out,
              HasSubstr("2 proved"));
  EXPECT_LT(number_at(unspool_json("compile input").at(0), "bytes"), 1024);
}

TEST(Limits, TheHighestAddressesAreDestinationsLikeAnyOther) {
  const auto branch_to = [](int64_t target) {
    std::string code;
    for (const char* opcode : {"\xe8", "\x0f\x84"}) {  // call, je
      code += opcode;
      code += raw<int32_t>(target - (kText + code.size() + sizeof(int32_t)));
    }
    code += "\x48\xc7\xc0" + raw<int32_t>(target) + "\xff\xe0";  // mov to rax, and jump there
    return check(with_frames(with_code(code), cie() + fde(kText, code.size()))).out;
  };
  const std::string usual = branch_to(-100);
  EXPECT_THAT(usual, HasSubstr("1 function"));
  EXPECT_EQ(branch_to(-1), usual);
  EXPECT_EQ(branch_to(-2), usual);
}

TEST(Limits, ThousandsOfFunctionsCannotEachRunThroughOneLongOne) {
  constexpr size_t kSize = 8000;
  ElfPlan plan = with_code(repeat("\xf8", kSize - 1) + "\xc3");  // clc; ...; ret
  for (size_t i = 0; i < kSize; ++i) plan.symbols.push_back({"f", kText + i, 0});
  EXPECT_THAT(check(with_frames(plan, cie() + fde(kText, kSize))),
              IsRefusedFor("steps for each byte"));
}

TEST(Names, ThoseThatWouldExplodeStayMangled) {
  const auto base = [](size_t number, std::string_view digits) {
    const std::string low(1, digits[number % digits.size()]);
    return number < digits.size() ? low : digits[number / digits.size()] + low;
  };
  // Each type is a pair of the one before.
  const auto doubling = [&](size_t depth) {
    std::string cpp = "_Z1f1P1A";
    std::string rust = "_RIC1fu";
    for (size_t i = 0, previous = 4; i < depth; ++i) {
      cpp += fmt::format("S_IS{0}_S{0}_E", base(i, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
      const size_t target = std::exchange(previous, rust.size() - 2);
      rust += fmt::format(
          "TB{0}_B{0}_E",
          base(target - 1, "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    }
    return std::array{cpp, rust + "E"};
  };
  EXPECT_EQ(demangled(doubling(2)[0]), "f(P, A, P<A, A>, P<P<A, A>, P<A, A>>)");
  EXPECT_EQ(demangled(doubling(2)[1]), "f::<(), ((), ()), (((), ()), ((), ()))>");
  for (const std::string& name : doubling(60)) EXPECT_EQ(demangled(name), name);

  // A pack's expansions, one inside another.
  const auto expansions = [](size_t depth) {
    return "_Z1fIJiiiiiiiiEEv" + repeat("Dp1AIT_", depth) + repeat("E", depth);
  };
  EXPECT_THAT(demangled(expansions(1)), testing::EndsWith("A<int>, A<int>)"));
  EXPECT_EQ(demangled(expansions(30)), expansions(30));
}

TEST(Names, TheIndexFindsWhatAScanDoes) {
  ElfPlan plan = with_code(repeat("\xc3", 4));
  plan.symbols = {
      {"f@V1", kText, 1}, {"f", kText + 1, 1}, {"_Z1gi", kText + 2, 1}, {"_Z1gc", kText + 3, 1}};
  const Binary binary(file_in_memory(build_elf(plan)));
  SymbolFinder finder(binary);
  for (int round = 0; round < 4; ++round) {
    for (const auto& [name, count] :
         {std::pair("f", 2), {"f@V1", 1}, {"g", 2}, {"g(int)", 1}, {"h", 0}})
      EXPECT_EQ(finder.find(name).size(), count) << name;
  }
}

}  // namespace
}  // namespace unspool::test
