// The check and the repair on Debian's libraries: mutations, and tables removed. The shapes of
// their real faults are in corpus/cfi, since an update may mend those.
#include <random>

#include "base/text.h"
#include "compiler/compile.h"
#include "compiler/sidecar_rows.h"
#include "emulator/check/check.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

std::vector<RangedRow> rows_of(const RowSource& source, const Entry& entry) {
  std::vector<RangedRow> rows;
  source.read_rows(entry, [&](Range range, const Row& row) { rows.push_back({range, row}); });
  return rows;
}

// On arm, a library may have a stray FDE in .eh_frame, and all the rest in .debug_frame.
const RowSource& main_source(const Binary& binary) {
  return *std::ranges::max(binary.sources(), {}, [](const RowSource* source) {
    return source->kind() == Source::exidx ? 0 : source->entries().size();
  });
}

// Where an FDE has the first byte of a CFA offset or of a save slot's, as gcc writes them.
std::vector<size_t> operands_in(const Arch& arch, const RowSource& source, const Entry& entry) {
  ByteReader length(source.contents(), entry.offset);
  const uint32_t size = length.u32();
  ByteReader reader(source.contents().first(length.offset() + size), length.offset() + 12);
  if (source.kind() == Source::eh_frame) reader.skip(reader.uleb());
  std::vector<size_t> operands;
  while (!reader.done()) {
    const uint8_t op = reader.u8();
    const bool saves = op >> 6 == 2;
    const Register reg = arch.from_dwarf(op & 0x3f).value_or(kNoRegister);
    if (op == 0x0e || (saves && (arch.callee_saved.contains(reg) || reg == arch.link_register)))
      operands.push_back(reader.offset());
    if (saves || op == 0x0e || op == 0x0d || op == 0x2e || op == 0x06) {
      reader.uleb();
    } else if (op >= 2 && op <= 4) {
      reader.skip(1 << (op - 2));
    } else if (op < 0x40 && op != 0 && op != 0x0a && op != 0x0b) {
      break;
    }
  }
  return operands;
}

class Libraries : public OnTarget {
 protected:
  // One with DWARF rows for every instruction. On arm, only the sanitizers keep theirs.
  static std::string compiled_library() {
    return GetParam().libraries + (GetParam().arch().has_thumb ? "libasan.so.8" : "libstdc++.so.6");
  }

  static std::map<Address, Verdict> verdicts_of(const Binary& binary) {
    std::map<Address, Verdict> verdicts;
    for (const Fault& fault : check(binary).faults) {
      if (fault.verdict() > Verdict::unproven || fault.source != main_source(binary).kind())
        continue;
      Verdict& verdict = verdicts.try_emplace(fault.function.begin, fault.verdict()).first->second;
      verdict = std::min(verdict, fault.verdict());
    }
    return verdicts;
  }
};
INSTANTIATE_TEST_SUITE_P(All, Libraries, each_target(), target_name);

TEST_P(Libraries, NearlyEveryCompiledFunctionIsDecided) {
  const CheckSummary summary =
      check(Binary(map_file(GetParam().libraries + "libstdc++.so.6"))).summary;
  EXPECT_LE(summary.unproven * 200, summary.functions);
  EXPECT_LE(summary.wrong, 1);
}

TEST_P(Libraries, AMutatedFunctionIsNeverProved) {
  const Arch& arch = GetParam().arch();
  const Binary original(map_file(compiled_library()));
  const RowSource& source = main_source(original);
  std::string bytes = read_file(compiled_library());
  const size_t section = source.contents().data() - original.elf().file().bytes.data();
  std::mt19937 random(3);
  for (const Entry& entry : source.entries()) {
    const std::vector<size_t> operands = operands_in(arch, source, entry);
    if (operands.empty()) continue;
    const size_t at = section + operands[random() % operands.size()];
    bytes[at] = static_cast<char>(bytes[at] ^ (bytes[at - 1] == 0x0e ? arch.word_size : 1));
  }
  const Binary mutant(map_file(write_file("mutant.so", bytes)));
  const auto before = verdicts_of(original);
  const auto after = verdicts_of(mutant);
  size_t mutated = 0;
  size_t wrong = 0;
  for (const Entry& entry : source.entries()) {
    const auto same = [](const RangedRow& a, const RangedRow& b) { return a.row == b.row; };
    if (before.contains(entry.range.begin) ||
        std::ranges::equal(rows_of(source, entry), rows_of(main_source(mutant), entry), same))
      continue;
    ++mutated;
    const auto verdict = after.find(entry.range.begin);
    EXPECT_NE(verdict, after.end()) << "proved: " << hex(entry.range.begin);
    wrong += verdict != after.end() && verdict->second == Verdict::wrong ? 1 : 0;
  }
  fmt::print("figure: mutants found wrong, {}: {} of {}\n", arch.name, wrong, mutated);
  EXPECT_GT(mutated, 1000);
  EXPECT_GE(wrong * 100, mutated * 98);
}

TEST_P(Libraries, RepairRecoversTheRowsOfALibraryWithoutThem) {
  const Arch& arch = GetParam().arch();
  const std::string path = arch.has_thumb || arch.name == "riscv64"
                               ? GetParam().libraries + "libasan.so.8"
                               : GetParam().libraries + "libc.so.6";
  must_run(
      fmt::format("llvm-objcopy --strip-all -R .eh_frame -R .eh_frame_hdr -R .ARM.exidx -R "
                  ".gnu_debuglink -R .note.gnu.build-id {} bare.so",
                  path));
  const Binary original(map_file(path));
  const Binary bare(map_file(scratch("bare.so")));
  ASSERT_THAT(bare.sources(), testing::IsEmpty());
  const Sidecar sidecar = compile(bare, {.repair = true}).sidecar;
  const auto faulty = verdicts_of(original);

  // A CFA on the frame pointer is derived on SP where that is known, and cannot be compared.
  size_t total = 0;
  size_t same = 0;
  size_t contradicted = 0;
  for (const Entry& entry : main_source(original).entries()) {
    for (const auto& [range, row] : rows_of(main_source(original), entry)) {
      // Assembly starts a row before the padding that aligns its code, and padding never runs.
      const Address address =
          range.begin +
          arch.padding_length(original.elf().bytes_at(range.begin).first(range.size()));
      if (address == range.end) continue;
      const uint32_t id = sidecar.lookup(address);
      const Location derived = sidecar.row_of(id).cfa;
      if (faulty.contains(entry.range.begin) || row.outermost() ||
          (derived.has_base() && derived.base != row.cfa.base && row.cfa.base != kSp))
        continue;
      ++total;
      same += derived == row.cfa ? 1 : 0;
      contradicted +=
          derived.has_base() && derived.base == row.cfa.base && derived != row.cfa ? 1 : 0;
    }
  }
  fmt::print("figure: rows recovered, {}: {} of {}, {} contradicted\n", arch.name, same, total,
             contradicted);
  EXPECT_GE(same * 100, total * 95);
  EXPECT_LT(contradicted * 500, total);
}

TEST_P(Libraries, ARepairedSidecarHasNothingWrong) {
  const Binary libc(map_file(GetParam().libraries + "libc.so.6"));
  const Sidecar sidecar = compile(libc, {.all_registers = true, .repair = true}).sidecar;
  const auto rows = rows_of_sidecar(sidecar, libc);
  const Report report = check(libc, {false, rows.get(), sidecar.tracked()});
  std::vector<std::string> wrong;
  for (const Fault& fault : report.faults) {
    if (fault.verdict() == Verdict::wrong) wrong.push_back(hex(fault.first.range.begin));
  }
  EXPECT_THAT(wrong, testing::IsEmpty());
  EXPECT_GT(report.summary.proved, 500);
}

}  // namespace
}  // namespace unspool::test
