#include <filesystem>
#include <map>
#include <set>

#include "tests/support/tools.h"

namespace unspool::test {
namespace {

TEST(Layers, IncludesPointOneWay) {
  const std::map<std::string, std::set<std::string>> may_include{
      {"base", {}},
      {"runtime", {}},
      {"arch", {"base"}},
      {"formats", {"base", "arch"}},
      {"emulator", {"base", "arch", "formats"}},
      {"compiler", {"base", "arch", "formats", "runtime", "emulator"}},
      {"loader", {"base", "arch", "formats", "runtime", "compiler"}},
      {"verifier", {"base", "arch", "formats", "runtime", "compiler", "loader"}},
      {"walker", {"base", "arch", "formats", "runtime", "emulator", "compiler", "loader"}},
      {"report",
       {"base", "arch", "formats", "runtime", "emulator", "compiler", "verifier", "walker"}},
  };
  size_t seen = 0;
  for (const auto& [layer, allowed] : may_include) {
    const std::string includes =
        run(fmt::format(R"(grep -rn '^#include "' '{}')", source_path(layer))).out;
    for (const llvm::StringRef line : llvm::split(includes, '\n')) {
      const std::string folder = line.split('"').second.split('/').first.str();
      if (line.empty()) continue;
      ++seen;
      EXPECT_TRUE(folder == layer || allowed.contains(folder)) << line.str();
    }
  }
  EXPECT_GT(seen, 100);
}

}  // namespace
}  // namespace unspool::test
