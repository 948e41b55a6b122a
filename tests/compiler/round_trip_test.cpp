// Random rows, through the encoder, the host runtime and the eBPF bytecode.
#include <random>

#include "compiler/compile.h"
#include "tests/support/tools.h"
#include "verifier/frame_cost.h"

namespace unspool::test {
namespace {

class RandomRows final : public RowSource {
 public:
  RandomRows(const Arch& arch, unsigned seed, size_t shape_count)
      : RowSource(Source::debug_frame), arch_(arch), random_(seed) {
    std::vector<Row> shapes;
    while (shapes.size() < shape_count) shapes.push_back(make_row());
    Address address = Address{1} << (16 + below(arch.word_size * 8 - 20));
    const unsigned unit = below(4) == 0 && !arch.has_thumb ? 1 : arch.instruction_alignment;
    for (size_t count = 0; count < 600; ++count) {
      // Functions touch, or have gaps of up to several pages, or are far apart.
      address += unit * std::array{0UL, 0UL, below(40), below(20'000),
                                   below(100) == 0 ? 1UL << 20 : 0}[below(5)];
      entries_.push_back({{address, address}, rows.size()});
      std::mt19937 shared_prologues(below(12));
      for (size_t left = 1 + below(14); left > 0; --left) {
        const Address end =
            address + unit * (below(8) == 0 ? 1 + below(6000) : 1 + shared_prologues() % 4);
        rows.push_back({{std::exchange(address, end), end},
                        shapes[(below(8) == 0 ? random_() : shared_prologues()) % shapes.size()]});
      }
      entries_.back().range.end = address;
    }
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    for (size_t i = entry.offset; i < rows.size() && rows[i].range.begin < entry.range.end; ++i)
      sink(rows[i].range, rows[i].row);
  }

  std::vector<RangedRow> rows;

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  Register any_register() { return below(arch_.general_count); }
  int64_t any_offset() {
    return (static_cast<int64_t>(below(below(8) == 0 ? 100'000 : 40)) - 4) * arch_.word_size;
  }

  Location any_location() {
    switch (below(12)) {
      case 0: return Location::value(any_register(), below(2) * any_offset());
      case 1: return Location::memory(any_register(), any_offset(), below(2) * any_offset());
      case 2: return Location::value(kCfa, any_offset());
      case 3: return Location::undefined();
      default: return Location::memory(kCfa, -any_offset());
    }
  }

  // By the vector length, or by a register.
  Location with_index(Location location) {
    const auto scale = static_cast<int16_t>(below(2) == 0 ? 1 + below(300) : -8);
    location.addend %= 1 << 15;
    if (location.base != kCfa && below(4) == 0)
      return Location::plus_slot(location.base, location.offset, location.addend);
    if (below(2) == 0)
      return Location::indexed(location, kFp + below(arch_.general_count - 1), scale);
    location.vector_granules = scale;
    return location;
  }

  Row make_row() {
    Row row;
    row.source = kind_;
    row.cfa = below(8) == 0 ? Location::memory(any_register(), any_offset(), any_offset())
                            : Location::value(below(3) == 0 ? any_register() : kSp, any_offset());
    if (below(16) == 0) row.cfa = with_index(row.cfa);
    row.ra = any_location();
    if (below(16) == 0 && row.ra.has_base()) row.ra = with_index(row.ra);
    row.signed_ra = arch_.signs_return_addresses && below(4) == 0;
    row.calls_only = below(8) == 0;
    row.signal_frame = below(30) == 0;
    for (const Register reg : arch_.general()) {
      if (below(reg == kSp ? 20 : 3) == 0 && reg != kSp) row.set(reg, any_location());
    }
    if (below(20) == 0) row.set(kSp, Location::value(any_register(), 3));
    return row;
  }

  const Arch& arch_;
  std::mt19937_64 random_;
};

// Memory in which every word is a hash of its address.
uint64_t word_at(const Arch& arch, uint64_t address) {
  return low_bits(address * 0x9e3779b97f4a7c15 >> 8, arch.word_size * 8);
}

uint64_t value_of(const Arch& arch, const Location& location, const uwt_registers& regs,
                  uint64_t cfa) {
  const uint64_t sum =
      low_bits((location.base == kCfa ? cfa : regs.values[location.base]) + location.offset +
                   location.vector_granules * regs.vector_granules +
                   location.scale * regs.values[location.index],
               arch.word_size * 8);
  if (!location.reads_memory()) return sum;
  const uint64_t base = location.kind == Location::Kind::plus_slot ? regs.values[location.base] : 0;
  return low_bits(base + word_at(arch, sum) + location.addend, arch.word_size * 8);
}

void expect_step_follows(const Sidecar& sidecar, Address address, const Row& row) {
  const Arch& arch = sidecar.arch();
  uwt_registers before{
      address, arch.code_address_mask, static_cast<uint32_t>(arch.general().bits()), 0, {}, 6};
  for (const Register reg : arch.general()) before.values[reg] = 0x10000000 + reg * 0x1000000;
  uwt_memory memory{[](void* context, uint64_t at, void* buffer, size_t size) {
                      const uint64_t word = word_at(*static_cast<const Arch*>(context), at);
                      return std::memcpy(buffer, &word, size) != nullptr;
                    },
                    const_cast<Arch*>(&arch)};
  uwt_registers after = before;
  const uwt_status status =
      uwt_step(&sidecar.table(), uwt_lookup(&sidecar.table(), address), &after, &memory);
  ASSERT_EQ(status, row.outermost() ? UWT_ROOT : UWT_OK);
  if (row.outermost()) return;

  const uint64_t cfa = value_of(arch, row.cfa, before, 0);
  ASSERT_EQ(after.pc, value_of(arch, row.ra, before, cfa) & arch.code_address_mask);
  ASSERT_EQ(after.values[kSp], row[kSp].has_base() ? value_of(arch, row[kSp], before, cfa) : cfa);
  ASSERT_EQ(after.after_call, !row.signal_frame);
  for (const Register reg : arch.general() - RegisterSet::of(kSp)) {
    const bool is_other_link = row.ra == Location::value(row.ra.base, row.ra.offset) &&
                               row.ra.base < arch.general_count && row.ra.base != reg;
    const bool is_tracked = sidecar.tracked().contains(reg) ||
                            (reg == arch.link_register && is_other_link && row[reg] == Location());
    const bool is_known =
        row[reg].has_base() ? is_tracked || row.signal_frame : is_tracked && row[reg] == Location();
    ASSERT_EQ((after.valid >> reg & 1) != 0, is_known) << arch.name_of(reg);
    if (!is_known) continue;
    ASSERT_EQ(after.values[reg],
              row[reg].has_base() ? value_of(arch, row[reg], before, cfa) : before.values[reg]);
  }
}

class RoundTrip : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, RoundTrip, each_target(), target_name);

TEST_P(RoundTrip, EveryRowComesBackAndRunsAsStated) {
  const Arch& arch = GetParam().arch();
  const Binary binary(map_file(assemble(GetParam(), "")));
  for (unsigned seed = 1; seed <= 6; ++seed) {
    SCOPED_TRACE(seed);
    const RandomRows source(arch, seed, seed == 6 ? 5000 : 60);
    const std::array<const RowSource*, 1> sources{&source};
    const RegisterSet tracked =
        seed % 2 == 0 ? arch.callee_saved & arch.general() : arch.frame_pointers();
    const Sidecar sidecar = compile_sources(binary, sources, tracked).sidecar;
    Address end = 0;
    for (const auto& [range, row] : source.rows) {
      if (range.begin != end) {
        ASSERT_EQ(sidecar.lookup(end) + sidecar.lookup(range.begin - 1), 0);
      }
      ASSERT_EQ(sidecar.row_of(sidecar.lookup(range.begin)).calls_only, row.calls_only);
      ASSERT_NO_FATAL_FAILURE(expect_step_follows(sidecar, range.begin, row));
      ASSERT_EQ(sidecar.lookup(range.end - 1), sidecar.lookup(range.begin));
      end = range.end;
    }
    size_t listed = 0;
    sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t opcode) {
      ++listed;
      ASSERT_EQ(sidecar.lookup(range.begin), opcode);
      ASSERT_NE(sidecar.lookup(range.end), opcode);
    });
    EXPECT_EQ(listed, sidecar.header().rows);
    // This throws if the bytecode differs from the host runtime on any row.
    EXPECT_EQ(measure_frame_costs(sidecar).rows.size(), listed);
  }
}

TEST(Sidecar, HostileContentsWithARightChecksumAreRefusedOrHarmless) {
  const Binary binary(map_file(target("x86_64").libraries + "ld-linux-x86-64.so.2"));
  const Sidecar sound = compile(binary, {.all_registers = true}).sidecar;
  std::mt19937 random(1);
  size_t refused = 0;
  for (int attempt = 0; attempt < 2000; ++attempt) {
    std::vector<uint8_t> bytes(sound.bytes().begin(), sound.bytes().end());
    bytes[random() % (attempt % 2 == 0 ? 256 : bytes.size())] = random();
    const uint64_t checksum = uwt_checksum(bytes.data(), bytes.size());
    std::memcpy(&bytes[offsetof(uwt_header, checksum)], &checksum, sizeof checksum);
    try {
      const Sidecar sidecar(std::move(bytes));
      sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t /*opcode*/) {
        ASSERT_LT(sidecar.lookup(range.begin), sidecar.opcodes().size());
      });
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace unspool::test
