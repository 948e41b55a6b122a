#include "tests/support/tools.h"

namespace unspool::test {
namespace {

size_t findings_out_of_reach(const std::string& flags) {
  write_file("f.c", "int g(void); int f(void) { return g() + 1; } int h(void) { return f() * 2; }");
  must_run("gcc -O2 -fPIC -nostdlib f.c -o file " + flags);
  return std::ranges::count(objects_at(unspool_json("check file").at(0), "findings"),
                            "out-of-reach",
                            [](const auto& each) { return text_at(each, "cause"); });
}

TEST(OutOfReach, IsOneFindingForRowsThatNoRunningProcessCanFind) {
  EXPECT_EQ(findings_out_of_reach("-shared -Wl,--no-eh-frame-hdr"), 1);
  EXPECT_EQ(findings_out_of_reach("-shared -g -fno-asynchronous-unwind-tables"), 1);
  EXPECT_EQ(run("unspool check file --fail-on no-cfi").exit, 1);
  EXPECT_EQ(findings_out_of_reach("-shared -g"), 0);
  EXPECT_EQ(findings_out_of_reach("-c -g -fno-asynchronous-unwind-tables"), 0);
  EXPECT_EQ(findings_out_of_reach("-static -Dg=h -Wl,-e,f,--no-eh-frame-hdr"), 0);
}

}  // namespace
}  // namespace unspool::test
