#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <filesystem>

#include "tests/support/tools.h"

namespace unspool::test {
namespace {

std::vector<std::string> pages() {
  std::vector<std::string> found{"README.md"};
  for (const auto& entry : std::filesystem::directory_iterator(source_path("docs"))) {
    if (entry.path().extension() == ".md")
      found.push_back("docs/" + entry.path().filename().string());
  }
  std::ranges::sort(found);
  return found;
}

class Page : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(All, Page, testing::ValuesIn(pages()));

// The `sh` blocks of a page run as one script, as they would for a user who has installed unspool.
// A line that ends in "# exits 1" has to.
TEST_P(Page, RunsAsWritten) {
  const std::string page = read_file(source_path(GetParam()));
  std::string script;
  bool in_block = false;
  for (const llvm::StringRef line : llvm::split(page, '\n')) {
    EXPECT_FALSE(line.starts_with(" ") && line.ltrim().starts_with("```")) << "an indented fence";
    if (line.starts_with("```")) {
      in_block = line == "```sh";
    } else if (in_block && line.ends_with("# exits 1")) {
      script += fmt::format("status=0; (\n{}\n) || status=$?; test $status = 1\n", line.str());
    } else if (in_block) {
      script += line.str() + "\n";
    }
  }
  write_file("page.sh", script);
  const Ran ran = run(fmt::format(R"(set -e
    cmake --install {0} --prefix $PWD/prefix
    cp -r prefix/share/doc/unspool/examples .
    mkdir -p build
    ln -s {0} build/release; ln -s {1}/../build/kernels build/kernels; ln -s {1} scripts
    lib=$(dirname $(find $PWD/prefix -name libunspool.a))
    export RUSTUP_HOME=${{RUSTUP_HOME:-$HOME/.rustup}}  # where a rustc from rustup finds itself
    export HOME=$PWD CMAKE_PREFIX_PATH=$PWD/prefix PKG_CONFIG_PATH=$lib/pkgconfig LD_LIBRARY_PATH=$lib
    bash -ex page.sh)",
                                  UNSPOOL_BUILD_DIR, source_path("scripts")));
  EXPECT_EQ(ran.exit, 0) << ran.err;
}

// A page without its fenced blocks.
std::string prose_of(const std::filesystem::path& path) {
  const std::string page = read_file(path);
  std::string prose;
  bool in_block = false;
  for (const llvm::StringRef part : llvm::split(page, "```")) {
    if (!in_block) prose += part;
    in_block = !in_block;
  }
  return prose;
}

// The names by which links reach a page's headings, as GitHub makes them.
std::vector<std::string> anchors_of(const std::string& page) {
  std::vector<std::string> anchors;
  for (const llvm::StringRef line : llvm::split(page, '\n')) {
    if (!line.starts_with("##")) continue;
    std::string& anchor = anchors.emplace_back();
    for (const char c : line.ltrim("# ")) {
      if (c == ' ') anchor += '-';
      if (llvm::isAlnum(c) || c == '-' || c == '_') anchor += llvm::toLower(c);
    }
  }
  return anchors;
}

TEST_P(Page, LinksToWhatExists) {
  const std::filesystem::path path = source_path(GetParam());
  const std::string prose = prose_of(path);
  for (const llvm::StringRef link : llvm::drop_begin(llvm::split(prose, "]("))) {
    const auto [file, anchor] = link.split(')').first.split('#');
    if (file.contains("://")) continue;
    const std::filesystem::path target = file.empty() ? path : path.parent_path() / file.str();
    ASSERT_TRUE(std::filesystem::exists(target)) << target;
    if (anchor.empty()) continue;
    EXPECT_THAT(anchors_of(prose_of(target)), testing::Contains(anchor.str())) << target;
  }
}

TEST(Chart, ShowsTheFiguresOfItsPage) {
  EXPECT_EQ(must_run(source_path("bench/chart")),
            read_file(source_path("docs/pictures/performance.svg")));
}

}  // namespace
}  // namespace unspool::test
