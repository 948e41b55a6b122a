#include "tests/support/stack_maps.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// "function verdict cause: reason", for each finding about a record.
std::vector<std::string> findings_of(const std::string& arguments) {
  std::vector<std::string> lines;
  for (const auto& finding : objects_at(unspool_json("check " + arguments).at(0), "findings")) {
    if (finding.get("source") != nullptr || text_at(finding, "verdict") == "no-cfi") continue;
    lines.push_back(fmt::format("{} {} {}: {}", finding.getString("function").value_or("-").str(),
                                text_at(finding, "verdict"), text_at(finding, "cause"),
                                text_at(finding, "reason")));
  }
  return lines;
}

auto finds(const std::string& words) { return ElementsAre(testing::ContainsRegex(words)); }

class Records : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Records, each_stack_map_target(), target_name);

TEST_P(Records, WhatLlcWritesIsRight) {
  for (const std::string flags : {"", kRegisterRoots, "-frame-pointer=all"}) {
    link_stack_map_corpus(GetParam(), flags);
    EXPECT_THAT(findings_of("cases"), IsEmpty()) << flags;
    EXPECT_EQ(number_at(object_at(unspool_json("check cases").at(0), "safepoints"), "records"), 13);
  }
}

TEST_P(Records, AChangedFrameSizeIsWrongEvenWithPushedArguments) {
  const std::string path = link_stack_map_corpus(GetParam());
  for (const auto& [id, function] : {std::pair(1, "tail_value"), {10, "pushes"}, {23, "plain"}}) {
    for (const int amount : {-16, -8, 8, 16, 4096}) {
      add_to_fields(path, {find_record(path, id).frame_size}, amount);
      EXPECT_THAT(findings_of("changed"),
                  finds(fmt::format("^{} wrong wrong-frame-size", function)))
          << amount;
    }
  }
}

TEST_P(Records, ARootOutsideTheFrameIsWrong) {
  const std::string path = link_stack_map_corpus(GetParam());
  for (const int id : {1, 2, 10, 13, 14}) {
    for (const auto& [amount, words] :
         {std::pair(4096, "above the frame"), {-4096, "below the frame"}, {-4, "."}}) {
      add_to_fields(path, {find_record(path, id).offset_of(4)}, amount);
      EXPECT_THAT(findings_of("changed"), finds(fmt::format("wrong wrong-root: .*{}", words)))
          << id;
    }
  }
}

TEST_P(Records, ARootOnTheSavedReturnAddressIsWrong) {
  const std::string path = link_stack_map_corpus(GetParam());
  const auto row =
      unspool_json("lookup cases " + text_at(unspool_json("safepoints cases").at(0), "address"))
          .at(0);
  const auto offset_in = [&](const char* key) {
    const std::string rule = text_at(row, key);
    return std::stoi(rule.substr(rule.find_first_of("+-")));
  };
  const size_t field = find_record(path, 1).offset_of(4);
  const auto offset = ByteReader(map_file(path).bytes, field).read<int32_t>();
  add_to_fields(path, {field}, offset_in("cfa") + offset_in("ra") - offset);
  EXPECT_THAT(findings_of("changed"), finds("overlaps the saved return address"));
}

TEST_P(Records, ARootInAScratchRegisterIsWrong) {
  const std::string path = link_stack_map_corpus(GetParam(), kRegisterRoots);
  const size_t field = find_record(path, 10).register_of(4);
  const int scratch_everywhere = 10;
  add_to_fields(path, {field}, scratch_everywhere - ByteReader(map_file(path).bytes, field).u16());
  EXPECT_THAT(findings_of("changed"),
              finds("^pushes wrong wrong-root: .*the callee may overwrite"));
}

TEST_P(Records, AnAddressThatFollowsNoCallIsWrong) {
  const std::string path = link_stack_map_corpus(GetParam());
  for (const int id : {1, 3, 4}) {
    for (const int amount : {-4, -1, 1}) {
      add_to_fields(path, {find_record(path, id).instruction_offset}, amount);
      EXPECT_THAT(findings_of("changed"), finds("wrong misplaced-record")) << id << " " << amount;
    }
  }
}

TEST(Record, ABadOneFailsTheGateInEveryOutputUntilItIsInTheBaseline) {
  const std::string path = link_stack_map_corpus(target("x86_64"));
  must_run("unspool check cases");
  add_to_fields(path, {find_record(path, 1).frame_size}, 8);
  const Ran text = run("unspool check changed --html page.html");
  EXPECT_EQ(text.exit, 1);
  for (const std::string& output :
       {text.out, read_file("page.html"), run("unspool check changed --format sarif").out})
    EXPECT_THAT(output, HasSubstr("the frame size is given as 32, but is 24"));
  EXPECT_EQ(number_at(object_at(unspool_json("check changed").at(0), "summary"), "wrong"), 1);

  must_run("unspool compile changed && unspool check changed --write-baseline known");
  EXPECT_THAT(findings_of("cases --sidecar changed.uwt"),
              finds("^tail_value wrong wrong-frame-size"));
  must_run("unspool check changed --baseline known");
  add_to_fields(path, {find_record(path, 1).frame_size}, 16);
  EXPECT_EQ(run("unspool check changed --baseline known").exit, 1);

  add_to_fields(path, {find_record(path, 1).blob}, 1);
  EXPECT_THAT(findings_of("changed"),
              finds("^__LLVM_StackMaps wrong corrupt-stack-map: .*version 4"));
}

TEST(Record, RootsOfAWeakFunctionThatWasReplacedAreWrong) {
  must_run(fmt::format(R"(sed 's/^define/define weak/' {0} | {1} {2} -o weak.o
    {1} {0} -o strong.o && ld.lld -shared -z notext weak.o strong.o -o both.so)",
                       source_path("corpus/stackmaps/list.ll"), llc(target("x86_64")),
                       kRegisterRoots));
  EXPECT_THAT(findings_of("both.so"), testing::Contains(HasSubstr("tail_value wrong")));
}

}  // namespace
}  // namespace unspool::test
