// Making recordings and cores, and reading what unspool says of them.
#pragma once

#include "tests/support/tools.h"

namespace unspool::test {

struct SeenFrame {
  std::string function, module, kind, method;  // empty for null
  std::optional<Address> address, managed_method;
  std::optional<int64_t> bytecode_offset;
  std::vector<std::string> inlined{};  // innermost first
  std::vector<std::string> source{};   // "file:line" in each of those and then in `function`, or ""
};

struct SeenStack {
  int64_t pid, tid, time;
  std::string arch, end;
  std::vector<SeenFrame> frames;
  llvm::json::Object json;

  bool has(std::string SeenFrame::* field, std::string_view value) const {
    return std::ranges::find(frames, value, field) != frames.end();
  }

  // Innermost first, with a space between. Leaves out other modules' frames, but not signal frames.
  std::string chain_in(std::string_view program) const;
};

struct Unwound {
  std::vector<SeenStack> stacks;
  std::string messages;

  size_t count(FunctionRef<bool(const SeenStack&)> passes) const {
    return std::ranges::count_if(stacks, passes);
  }
  size_t count_at_root() const;
  double share_at_root() const { return 1.0 * count_at_root() / stacks.size(); }
};

// `command` runs unspool with --format json. Throws unless it succeeds.
Unwound stacks_from(const std::string& command);
inline Unwound unwind(const std::string& arguments) {
  return stacks_from("HOME=$PWD unspool unwind --format json " + arguments);
}

// Builds files of corpus/stacks with gcc. An i386 program also runs on this machine.
void build(const Target& target, const std::string& sources, const std::string& flags);

// Runs a program that crashes, and leaves its core as "core".
void crash_under_qemu(const Target& target, const std::string& command);
void crash_under_gdb(const std::string& command);
std::string sysroot_of(const Target& target);

// For tests that need the right to use perf.
class WithPerf : public testing::Test {
 protected:
  void SetUp() override;

  // perf keeps its copies of binaries in the test's directory.
  static constexpr std::string_view kPerf = "HOME=$PWD perf record -q -F 2000 ";
  static void record(const std::string& arguments) {
    must_run(fmt::format("{} -e cpu-clock:u --call-graph dwarf,16384 {}", kPerf, arguments));
  }
};

}  // namespace unspool::test
