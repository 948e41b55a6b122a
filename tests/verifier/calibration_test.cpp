// Holds the model to what real kernels said. scripts/calibrate-verifier makes the records.
#include <sstream>

#include "tests/support/tools.h"
#include "verifier/model/load.h"

namespace unspool::test {
namespace {

struct Record {
  std::string object;
  std::string program;
  std::string verdict;
  uint32_t processed = 0;
};

std::vector<Record> parse_records(const std::string& text) {
  std::vector<Record> records;
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    if (line.empty() || line.starts_with("#")) continue;
    Record& record = records.emplace_back();
    std::istringstream(line.str()) >> record.object >> record.program >> record.verdict >>
        record.processed;
  }
  return records;
}

// Returns the model's error, in percent.
double expect_agreement(const Kernel& kernel, const std::string& directory, const Record& record) {
  SCOPED_TRACE(fmt::format("{} in {}, on Linux {}", record.program, record.object, kernel.version));
  const BpfObject object = read_bpf_object(map_file(directory + "/" + record.object));
  const LoadEstimate load = estimate_load(kernel, object, object.program(record.program));
  if (record.verdict != "fits") {
    EXPECT_EQ(load.verdict, LoadEstimate::Verdict::refused) << load.reason;
    EXPECT_EQ(load.limit ? name_of(*load.limit) : "", record.verdict);
    return 0;
  }
  EXPECT_EQ(load.verdict, LoadEstimate::Verdict::fits) << load.reason;
  const double error = std::abs(100.0 * load.processed / record.processed - 100);
  EXPECT_LE(error, 15) << load.processed << " against " << record.processed;
  return error;
}

void expect_records_to_hold(const std::string& set, size_t at_least,
                            std::span<const Kernel> kernels = known_kernels()) {
  for (const Kernel& kernel : kernels) {
    const std::vector<Record> records = parse_records(
        read_file(source_path(fmt::format("corpus/bpf/{}/linux-{}.txt", set, kernel.version))));
    EXPECT_GE(records.size(), at_least);
    std::vector<double> errors;
    for (const Record& record : records) {
      const double error = expect_agreement(kernel, UNSPOOL_BUILD_DIR "/corpus/bpf/" + set, record);
      if (record.verdict == "fits") errors.push_back(error);
    }
    fmt::print("{}, Linux {}: {} programs, {} load, {} counts exact, worst error {:.1f}%\n", set,
               kernel.version, records.size(), errors.size(), std::ranges::count(errors, 0),
               std::ranges::max(errors));
  }
}

TEST(Calibration, ProgramsThatTheModelWasDevelopedWith) {
  expect_records_to_hold("development", 20);
}

TEST(Calibration, ProgramsWrittenAfterTheModel) { expect_records_to_hold("held-out", 10); }

TEST(Calibration, ProgramsThatNeedARecentKernel) {
  expect_records_to_hold("recent", 6, known_kernels().last(1));
}

// The oldest of those that scripts/install-deps has unpacked, and its image.
std::pair<const Kernel&, std::string> installed_kernel() {
  for (const Kernel& kernel : known_kernels()) {
    const std::string images =
        run(fmt::format("ls '{}'/build/kernels/vmlinuz-{}.*", UNSPOOL_SOURCE_DIR, kernel.version))
            .out;
    if (!images.empty()) return {kernel, images.substr(0, images.find('\n'))};
  }
  fail("build/kernels has no kernel; run scripts/install-deps test");
}

TEST(Calibration, OurUnwinderLoadsOnTheOldestKernelWithinAQuarterOfTheLimit) {
  const auto [kernel, image] = installed_kernel();
  const std::vector<Record> records = parse_records(
      must_run(fmt::format("'{}' '{}' '{}/unwinder.bpf.o'", source_path("scripts/load-in-kernel"),
                           image, UNSPOOL_BUILD_DIR)));
  ASSERT_EQ(records.size(), 2);
  for (const Record& record : records) {
    EXPECT_EQ(record.verdict, "fits");
    EXPECT_LT(record.processed, kProcessedLimit / 4);
    expect_agreement(kernel, UNSPOOL_BUILD_DIR, record);
  }
}

}  // namespace
}  // namespace unspool::test
