// Profiles: which samples are added up, and with what weight. `perf report` is the oracle.
#include "formats/process/perf_kinds.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The sum of the counts of the folded lines that hold `text`.
uint64_t folded_count(const std::string& folded, llvm::StringRef text = "") {
  uint64_t sum = 0;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(folded).rtrim(), '\n')) {
    if (line.contains(text)) sum += std::stoull(line.rsplit(' ').second.str());
  }
  return sum;
}

class Profile : public WithPerf {
 protected:
  // The processor's time goes to `burn`, and the page faults to `touch`.
  static void record_two_kinds_of_work(const std::string& events) {
    write_file("work.c", R"(
      #include <sys/mman.h>
      #include <time.h>
      volatile long sum;
      __attribute__((noinline)) void burn(void) { for (int i = 0; i < 1000000; ++i) sum += i; }
      __attribute__((noinline)) void touch(char* pages) {
        for (int i = 0; i < 600; ++i) pages[i * 4096] = 1;
      }
      int main(void) {
        char* pages = mmap(0, 600 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(pages, 600 * 4096, MADV_NOHUGEPAGE);
        touch(pages);
        while (clock() < 100000) burn();
      })");
    must_run(fmt::format("gcc -O1 work.c -o work && {} -m 1024 --call-graph dwarf,1024 {} ./work",
                         kPerf, events));
  }

  static uint64_t perfs_periods_in(const std::string& function) {
    return std::stoull(must_run(
        "HOME=$PWD perf report -q -g none --no-children -F period,sym | grep -w " + function));
  }
};

TEST_F(Profile, IsOfOneEventAndNamesTheOthers) {
  record_two_kinds_of_work("-e page-faults/period=1/u -e cpu-clock/freq=999/u");
  const Ran usual = run("unspool unwind perf.data --format folded");
  EXPECT_GT(folded_count(usual.out, ";burn"), 0.9 * folded_count(usual.out));
  EXPECT_THAT(usual.err, HasSubstr("--event: page-faults"));

  const std::string faults =
      must_run("unspool unwind perf.data --format folded --event page-faults");
  EXPECT_EQ(folded_count(faults, ";touch"), 600);

  const auto is_fault = [](const SeenStack& stack) {
    return text_at(stack.json, "event").starts_with("page-faults") &&
           number_at(stack.json, "period") == 1;
  };
  const Unwound all = unwind("perf.data");
  EXPECT_EQ(all.count(is_fault), folded_count(faults));
  EXPECT_EQ(all.stacks.size(), folded_count(faults) + folded_count(usual.out));
  EXPECT_EQ(unwind("perf.data --event page-faults").stacks.size(), folded_count(faults));

  const Ran missing = run("unspool unwind perf.data --event cycles");
  EXPECT_EQ(missing.exit, 2);
  EXPECT_THAT(missing.err, HasSubstr("perf.data: it has no event cycles; it has page-faults"));
}

TEST_F(Profile, FollowsPeriodsWhereTheyDiffer) {
  record_two_kinds_of_work("-e page-faults:u -F 20000");
  EXPECT_EQ(folded_count(must_run("unspool unwind perf.data --format folded"), ";touch"),
            perfs_periods_in("touch"));
}

TEST_F(Profile, OfAMemberOfAGroupFollowsItsCounts) {
  record_two_kinds_of_work("-e '{cpu-clock,page-faults}:Su' -F 10000");
  const std::string faults =
      must_run("unspool unwind perf.data --format folded --event page-faults");
  EXPECT_EQ(std::to_string(folded_count(faults)),
            must_run("HOME=$PWD perf script -G -F event,period | awk '/page-faults/ { n += $1 } "
                     "END { printf n }'"));
}

TEST_F(Profile, HasPerfReportsTotalsInPprofInTheTableAndInPerfScriptsFormat) {
  record_two_kinds_of_work("-e page-faults:u -F 20000");
  const uint64_t expected = perfs_periods_in("touch");
  must_run("unspool unwind perf.data --format pprof -o profile");
  const std::string top =
      must_run("GOCACHE=" UNSPOOL_BUILD_DIR "/go-cache go tool pprof -top profile");
  EXPECT_THAT(top, testing::ContainsRegex(fmt::format("\n *{} [^\n]* touch\n", expected)));
  const std::string all =
      must_run("HOME=$PWD perf report --stdio | sed -n 's/.*(approx.): //p' | tr -d '\n'");
  EXPECT_THAT(top, HasSubstr(fmt::format("of {} total", all)));
  EXPECT_THAT(top, testing::StartsWith("File: work\n"));

  EXPECT_THAT(must_run("unspool unwind perf.data --format top"),
              testing::ContainsRegex(fmt::format("% +{} +work +touch\n", expected)));

  // Each sample's heading, and its innermost function.
  const std::string first_lines =
      " | awk 'NF == 0 { n = 0; next } ++n == 1 { $1 = $1; print } n == 2 && /work.$/ { print $2 "
      "}'";
  EXPECT_EQ(must_run("unspool unwind perf.data --format perf-script" + first_lines),
            must_run("HOME=$PWD perf script --no-inline -F +pid" + first_lines));
}

TEST(EventKinds, CyclesOnEachTypeOfCoreAreOneEvent) {
  const auto hardware = [](uint64_t core, uint64_t event, const char* name) {
    perf::EventKind kind{{}, name};
    kind.attr.config = core << 32 | event;
    return kind;
  };
  const std::array kinds{hardware(4, PERF_COUNT_HW_INSTRUCTIONS, "cpu_core/instructions/"),
                         hardware(4, PERF_COUNT_HW_CPU_CYCLES, "cpu_core/cycles/"),
                         hardware(10, PERF_COUNT_HW_CPU_CYCLES, "cpu_atom/cycles/")};
  EXPECT_THAT(perf::choose_kinds(kinds, ""), ElementsAre(false, true, true));
  EXPECT_THAT(perf::choose_kinds(kinds, "cycles"), ElementsAre(false, true, true));
  EXPECT_THAT(perf::choose_kinds(kinds, "cpu_atom/cycles/"), ElementsAre(false, false, true));
  EXPECT_THROW(perf::choose_kinds(kinds, "cpu_core"), Error);
}

}  // namespace
}  // namespace unspool::test
