// Sidecars against readelf, row by row.
#include "tests/support/readelf.h"

#include "compiler/compile.h"

namespace unspool::test {
namespace {

// Empty if they agree. readelf does not evaluate expressions, nor tell "undefined" from "no rule".
std::string difference(const Sidecar& sidecar, Address address, const ReadelfRow& expected) {
  const Arch& arch = sidecar.arch();
  const uint32_t id = sidecar.lookup(address);
  const Row row = sidecar.row_of(id);
  if (id == 0) return "no rule";
  if (row.outermost()) return arch.find_register(expected.ra) ? "" : "end of stack";
  if (row.cfa.kind == Location::Kind::opaque) return expected.cfa == "exp" ? "" : "unsupported";
  if (expected.cfa != "exp" && to_string(arch, row.cfa) != expected.cfa)
    return "cfa " + to_string(arch, row.cfa);
  if (expected.ra != "exp" && to_string(arch, row.ra) != expected.ra)
    return "ra " + to_string(arch, row.ra);
  for (const Register reg : sidecar.tracked()) {
    const auto stated = expected.saved.find(std::string(arch.name_of(reg)));
    const std::string rule = row[reg].has_base() ? to_string(arch, row[reg]) : "";
    const std::string wanted = stated == expected.saved.end() ? "" : stated->second;
    if (rule != wanted && (wanted != "exp" || rule.empty()))
      return fmt::format("{} {}, not {}", arch.name_of(reg), rule, wanted);
  }
  return "";
}

void expect_agreement(const Target& target, const std::string& path, const std::string& section,
                      const std::string& input) {
  const Binary binary(map_file(input));
  std::vector<ReadelfRow> rows = readelf_rows(target, path, section);
  // A linker that drops a function leaves its FDE in .debug_frame, at address zero.
  std::erase_if(rows, [&](const ReadelfRow& row) {
    return section == ".debug_frame" && binary.code_at(row.range.begin).empty();
  });
  ASSERT_GT(rows.size(), 10);
  for (const bool all_registers : {false, true}) {
    const Sidecar sidecar = compile(binary, {all_registers}).sidecar;
    std::vector<std::string> differences;
    for (auto row = rows.begin(); row != rows.end() && differences.size() < 10; ++row) {
      for (const Address address : {row->range.begin, row->range.end - 1}) {
        const std::string what = difference(sidecar, address, *row);
        if (!what.empty()) differences.push_back(fmt::format("{:#x}: {}", address, what));
      }
      // After an FDE there is no rule, but for a little padding.
      const uint64_t gap =
          row + 1 == rows.end() ? ~uint64_t{0} : row[1].range.begin - row->range.end;
      const bool is_padding =
          gap <= 64 &&
          binary.arch().padding_length(binary.elf().bytes_at(row->range.end).first(gap)) == gap;
      if (!is_padding && binary.sources().size() == 1 && sidecar.lookup(row->range.end) != 0) {
        differences.push_back(fmt::format("{:#x}: a rule outside every FDE", row->range.end));
      }
    }
    EXPECT_THAT(differences, testing::IsEmpty()) << path;
    EXPECT_LE(sidecar.header().unsupported_rows, rows.size() / 2000);
  }
}

void expect_agreement(const Target& target, const std::string& path,
                      const std::string& section = ".eh_frame") {
  expect_agreement(target, path, section, path);
}

class Readelf : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Readelf, each_target(), target_name);

TEST_P(Readelf, AgreesOnDebianLibraries) {
  if (GetParam().arch().has_thumb) {
    expect_agreement(GetParam(), GetParam().libraries + "libubsan.so.1", ".debug_frame");
    return;
  }
  expect_agreement(GetParam(), GetParam().libraries + "libc.so.6");
  expect_agreement(GetParam(), GetParam().libraries + "libstdc++.so.6");
}

TEST_P(Readelf, AgreesOnDebugFrameOfEachVersionAndCompression) {
  const std::string common =
      "-O2 -fPIC -shared -nostdlib -fno-asynchronous-unwind-tables -fno-unwind-tables " +
      source_path("corpus/programs/frames.c");
  must_run(fmt::format("{}gcc -g {} -o v1.so", GetParam().gnu, common));
  for (const int version : {3, 4}) {
    must_run(fmt::format("clang --target={} -fuse-ld=lld -gdwarf-{} {} -o v{}.so",
                         GetParam().triple, version, common, version));
  }
  must_run(
      "llvm-objcopy --compress-debug-sections=zlib v1.so zlib.so && llvm-objcopy "
      "--compress-debug-sections=zstd v1.so zstd.so");
  for (const char* name : {"v1.so", "v3.so", "v4.so"})
    expect_agreement(GetParam(), scratch(name), ".debug_frame");
  for (const char* name : {"zlib.so", "zstd.so"})
    expect_agreement(GetParam(), scratch("v1.so"), ".debug_frame", scratch(name));
}

TEST(ReadelfOnX86, AgreesOnLibcrypto) {
  expect_agreement(target("x86_64"), target("x86_64").libraries + "libcrypto.so.3");
}
TEST(ReadelfOnX86, AgreesOnLibLlvm) {
  expect_agreement(target("x86_64"), UNSPOOL_LLVM_TOOLS "/../lib/libLLVM.so");
}

TEST(ReadelfOnX86, AgreesHoweverAProgramIsLinked) {
  write_file("main.c", "long run(void); int main(void) { return run() == 0; }");
  for (const char* flags :
       {"-fuse-ld=bfd -no-pie", "-fuse-ld=gold -pie", "-fuse-ld=lld -pie", "-fuse-ld=mold -pie",
        "-static", "-static-pie", "-no-pie -Wl,--build-id=none",
        "-fuse-ld=lld -pie -Wl,--image-base=0x7f0000000000",
        "-no-pie -Wl,--section-start=.init=0x60000000"}) {
    SCOPED_TRACE(flags);
    must_run(
        fmt::format("gcc -O2 -fPIE {} main.c {} -o linked && strip -o bare linked && llvm-objcopy "
                    "--strip-sections bare",
                    flags, source_path("corpus/programs/frames.c")));
    expect_agreement(target("x86_64"), scratch("linked"));
    expect_agreement(target("x86_64"), scratch("linked"), ".eh_frame", scratch("bare"));
  }
}

}  // namespace
}  // namespace unspool::test
