// Running the program, compilers and oracles. A tool that is missing fails the test.
#pragma once

#include <gmock/gmock.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

#include "formats/elf/binary.h"

namespace unspool::test {

struct Ran {
  int exit;
  std::string out;
  std::string err;
};

// Through the shell, in a directory of this test's own, with unspool and LLVM's tools on the PATH.
Ran run(const std::string& command);

// The same, but throws unless the command succeeds. Returns what it printed.
std::string must_run(const std::string& command);

// The objects that `unspool ARGUMENTS --format json` prints. Throws on exit code 2.
std::vector<llvm::json::Object> unspool_json(const std::string& arguments);
std::vector<llvm::json::Object> parse_json_lines(const std::string& text);

// These throw if the field is missing or has another type.
std::string text_at(const llvm::json::Object& object, const char* key);
double number_at(const llvm::json::Object& object, const char* key);
Address address_at(const llvm::json::Object& object, const char* key);
const llvm::json::Object& object_at(const llvm::json::Object& object, const char* key);
std::vector<llvm::json::Object> objects_at(const llvm::json::Object& object, const char* key);

// The document that headless Chromium makes of a file in the test's directory.
std::string dump_in_browser(const std::string& name);

std::string scratch(const std::string& name);  // a path in this test's directory
std::string source_path(const std::string& relative);
std::string write_file(const std::string& name, std::string_view contents);  // returns its path
std::string read_file(const std::string& path);

// How to build and run for one architecture.
struct Target {
  std::string name;
  std::string triple;     // for clang
  std::string gnu;        // the prefix of gcc and binutils
  std::string libraries;  // where Debian's libc and libstdc++ for it are
  std::string qemu;

  const Arch& arch() const { return *find_arch(name); }
  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.name;
  }
};

const std::vector<Target>& targets();
const Target& target(std::string_view name);

// For a suite that runs on each: INSTANTIATE_TEST_SUITE_P(All, Suite, each_target(), target_name).
class OnTarget : public testing::TestWithParam<Target> {};
inline auto each_target() { return testing::ValuesIn(targets()); }
inline std::string target_name(const testing::TestParamInfo<Target>& info) {
  return info.param.name;
}

// Links assembly as a shared library, and returns its path.
std::string assemble(const Target& target, const std::string& source,
                     const std::string& flags = "");

Address address_of(const Binary& binary, std::string_view symbol);

}  // namespace unspool::test
