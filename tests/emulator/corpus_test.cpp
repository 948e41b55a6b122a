#include <filesystem>

#include "base/text.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

class CfiCorpus : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, CfiCorpus, each_target(), target_name);

TEST_P(CfiCorpus, GoodCasesAreProvedAndBadOnesFirstWrongAtTheirLabelUntilRepaired) {
  size_t count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(source_path("corpus/cfi/" + GetParam().name))) {
    SCOPED_TRACE(entry.path().filename());
    const std::string path = assemble(GetParam(), read_file(entry.path()));
    const Binary binary(map_file(path));
    must_run("llvm-strip -o stripped.so " + path);
    for (const std::string& input : {path, scratch("stripped.so")}) {
      const llvm::json::Object report = unspool_json("check " + input).at(0);
      std::vector<Address> wrong;
      for (const auto& finding : objects_at(report, "findings")) {
        if (text_at(finding, "verdict") == "wrong") wrong.push_back(address_at(finding, "address"));
      }
      const bool is_bad = entry.path().string().ends_with(".bad.s");
      EXPECT_EQ(wrong.empty() ? "none" : hex(wrong[0]),
                is_bad ? hex(address_of(binary, "first_wrong")) : "none");
      EXPECT_EQ(number_at(object_at(report, "summary"), "unproven"), 0);
    }
    must_run(
        "unspool compile --repair --registers all stripped.so && unspool check stripped.so "
        "--sidecar stripped.so.uwt");
    ++count;
  }
  EXPECT_GE(count, 7);
}

}  // namespace
}  // namespace unspool::test
