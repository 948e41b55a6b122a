// The order of events, and what they do to address spaces.
#include <random>

#include "formats/process/perf_order.h"
#include "tests/support/tools.h"
#include "walker/modules/processes.h"

namespace unspool::test {
namespace {

TEST(TimeOrder, HoldsBackOnlyWhatALaterRoundMayPrecede) {
  std::vector<uint64_t> times;
  const auto take = [&](perf::OwnedEvent&& owned) { times.push_back(*owned.event.time); };
  perf::TimeOrder order(take);
  for (const std::vector<uint64_t>& round : {std::vector<uint64_t>{1, 5, 2}, {4, 3, 9}, {6, 10}}) {
    for (const uint64_t time : round) order.add({{time, 0, 0, {}}, nullptr}, 0);
    order.deliver(true);
  }
  EXPECT_THAT(times, testing::ElementsAre(1, 2, 3, 4, 5, 6, 9));
  order.finish();
  EXPECT_EQ(times.back(), 10);
}

TEST(Processes, TheLatestMappingOfEachAddressWins) {
  constexpr uint64_t kSize = 64;
  Modules modules({});
  const perf::Description description;
  Processes processes(modules, description, [](uint64_t) { return WallTime(); });
  std::array<std::optional<uint64_t>, kSize> offsets;
  std::mt19937 random(7);
  for (int round = 0; round < 2000; ++round) {
    const uint64_t begin = random() % kSize;
    const Mapped mapped{
        {begin, begin + random() % (kSize - begin + 1)}, random(), random() % 4 != 0, "/library"};
    processes.apply({{}, 1, 1, mapped});
    for (uint64_t address = 0; address < kSize; ++address) {
      if (mapped.range.contains(address))
        offsets[address] =
            mapped.executable ? std::optional(address - begin + mapped.file_offset) : std::nullopt;
      const Mapping* found = processes.space(1).find(address);
      ASSERT_EQ(found != nullptr ? std::optional(address - found->origin) : std::nullopt,
                offsets[address]);
    }
  }
}

TEST(Processes, A32BitVdsoIsNotHeldToTheIdOfPerfsOwn) {
  must_run("mkdir root && cp " + target("arm").libraries + "/libdl.so.2 'root/[vdso32]'");
  ModuleOptions options;
  options.search.sysroot = scratch("root");
  Modules modules(options);
  const perf::Description description{find_arch("aarch64"), "6.12", {{"[vdso]", {1, 2, 3, 4}}}, {}};
  Processes processes(modules, description, [](uint64_t) { return WallTime(); });
  processes.apply({{}, 1, 1, Mapped{{0x1000, 0x2000}, 0, true, "[vdso]"}});
  EXPECT_NE(processes.space(1).find(0x1000)->module->elf(target("arm").arch()), nullptr);
}

TEST(PerfMap, WithAHistoryAFunctionLastsUntilItsAddressIsReused) {
  const std::string text = "10 10 one\n18 10 two\n10 20 six\n";
  const std::array<PerfMap::Growth, 3> history{{{10, 100}, {20, 200}, {30, 300}}};
  const PerfMap map({"", bytes_of(text), nullptr}, history);
  const auto at = [&](Address address, uint64_t time) {
    const auto [function, lifetime] = map.find(address, time);
    return std::pair(function->name, lifetime);
  };
  using testing::Pair;
  EXPECT_THAT(at(0x18, 50), Pair("one", Range{0, 200}));
  EXPECT_THAT(at(0x18, 200), Pair("two", Range{200, 300}));
  EXPECT_THAT(at(0x18, 300), Pair("six", Range{300, kEveryAddress.end}));
  EXPECT_THAT(at(0x20, 150), Pair("two", Range{0, 300}));
}

TEST(PerfMap, TheLastLineForAnAddressWins) {
  const std::string_view text = "10 10 first one\r\nnonsense\n0X18 10 second\n40 8 cut\n50";
  const PerfMap map({"", bytes_of(text), nullptr});
  EXPECT_EQ(map.find(0x10, 0).function, nullptr);
  EXPECT_EQ(map.find(0x27, 0).function->name, "second");
  EXPECT_EQ(map.find(0x28, 0).function, nullptr);
  EXPECT_EQ(map.find(0x40, 0).function->name, "cut");
}

}  // namespace
}  // namespace unspool::test
