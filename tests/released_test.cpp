// What earlier releases wrote still opens, whole.
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

std::string released(const std::string& name) {
  return source_path("tests/released/0.1.0/" + name);
}

// Today's objects may have more fields.
void expect_same_answers(const std::string& command, const std::string& name) {
  const auto then = parse_json_lines(read_file(released(name + "." + command)));
  const auto now = unspool_json(fmt::format("{} '{}'", command, released(name + ".uwt")));
  ASSERT_FALSE(then.empty());
  ASSERT_EQ(now.size(), then.size());
  for (size_t i = 0; i < then.size(); ++i) {
    for (const auto& [key, value] : then[i])
      EXPECT_TRUE(now[i].get(key) != nullptr && *now[i].get(key) == value) << i << key.str();
  }
}

class ReleasedSidecar : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, ReleasedSidecar, each_target(), target_name);

TEST_P(ReleasedSidecar, GivesTheSameRows) { expect_same_answers("dump", GetParam().name); }

TEST(ReleasedSafepoints, GiveTheSameRoots) { expect_same_answers("safepoints", "roots"); }

TEST(ReleasedBaseline, ExcusesWhatItListsAndNothingNew) {
  for (const auto& [name, flags] : {std::pair("named", ""), {"stripped", "-s"}}) {
    const auto gate = [&](const char* more) {
      return run(fmt::format(
          "gcc -shared -nostdlib {1} {2} '{3}' -o {0}.so && "
          "unspool check {0}.so --fail-on no-cfi,unproven --baseline '{4}'",
          name, flags, more, released("faults.s"), released(name + std::string(".baseline"))));
    };
    const Ran same = gate("");
    EXPECT_EQ(same.exit, 0) << same.out;
    EXPECT_THAT(same.err, testing::HasSubstr("write it again"));
    EXPECT_EQ(gate("-Wa,--defsym,NEW_FAULT=1").exit, 1) << name;
  }
}

}  // namespace
}  // namespace unspool::test
