#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

TEST(Breakpad, LldbUnwindsACoreThroughRepairedRows) {
  // The rows leave out the second push, so they take a saved zero for the return address.
  write_file("fault.s", R"(.globl fault; .type fault,@function
fault: .cfi_startproc
  push %rbx
  .cfi_def_cfa_offset 16; .cfi_offset %rbx,-16
  xor %ebx,%ebx
  push %rbx
  push %rbx
  call *%rdi
  add $16,%rsp
  pop %rbx
  .cfi_def_cfa_offset 8
  ret
  .cfi_endproc; .size fault,.-fault
.section .note.GNU-stack,"",@progbits
)");
  write_file("main.c", R"(void fault(void (*)(void));
    void crash(void) { *(volatile int*)0 = 1; }
    __attribute__((noinline)) int middle(void) { fault(crash); return 1; }
    int main(void) { return middle() + 1; })");
  must_run(R"(gcc -O1 main.c fault.s -o program
    gdb -batch -nx -ex run -ex 'generate-core-file core' ./program
    unspool export program --to breakpad -o program.sym)");

  EXPECT_THAT(run("lldb-19 -x -b program -c core -o bt").out,
              testing::AllOf(HasSubstr("`fault"), testing::Not(HasSubstr("`middle"))));
  EXPECT_THAT(must_run("lldb-19 -x -b -o 'target create program -s program.sym -c core' -o bt"),
              testing::ContainsRegex("#1:[^\n]*`fault.*#2:[^\n]*`middle.*#3:[^\n]*`main"));
}

TEST(Breakpad, AModuleWithoutABuildIdIsNamedByItsText) {
  // The blocks are 01 00.. and 03 04 00.., and the first four bytes of a GUID are swapped.
  const std::string library =
      assemble(target("x86_64"), ".byte 1; .zero 15; .byte 3, 4; .zero 14", "-Wl,--build-id=none");
  EXPECT_THAT(must_run("unspool export --to breakpad -o - " + library),
              HasSubstr("x86_64 000004020000000000000000000000000 "));
}

TEST(Breakpad, ARuleForTheStackPointerEndsAtTheCfa) {
  const std::string library = assemble(target("x86_64"), R"(f: .cfi_startproc
    .cfi_register %rsp, %r8
    nop
    .cfi_restore %rsp
    ret
    .cfi_endproc)");
  EXPECT_THAT(must_run("unspool export --no-repair --to breakpad -o - " + library),
              testing::AllOf(HasSubstr("$rsp: $r8"), HasSubstr("$rsp: .cfa\n")));
}

// For each address, "file:line" and then each inlined function with the place of its call, as a
// reader of the format would find them.
std::map<Address, std::string> read_source_records(const std::string& text) {
  std::map<std::string, std::string> names;
  std::map<Address, std::string> lines;
  std::map<Address, std::string> calls;
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    std::vector<std::string> words;
    for (const llvm::StringRef word : llvm::split(line, ' ')) words.push_back(word.str());
    const auto each_address = [&](size_t at) {
      const Address begin = std::stoull(words.at(at), nullptr, 16);
      return std::views::iota(begin, Address{begin + std::stoull(words.at(at + 1), nullptr, 16)});
    };
    if (words[0] == "FILE" || words[0] == "INLINE_ORIGIN") {
      names[words[0] + words[1]] = words[2];
    } else if (words[0] == "INLINE") {
      for (const Address at : each_address(5)) {
        calls[at].insert(0, fmt::format(" {} {}:{}", names.at("INLINE_ORIGIN" + words[4]),
                                        names.at("FILE" + words[3]), words[2]));
      }
    } else if (words.size() == 4 && llvm::all_of(words[0], llvm::isHexDigit)) {
      for (const Address at : each_address(0))
        lines[at] = fmt::format("{}:{}{}", names.at("FILE" + words[3]), words[2], calls[at]);
    }
  }
  return lines;
}

TEST(Breakpad, LinesAndInlinedCallsAreThoseOfLlvmSymbolizer) {
  write_file("inlined.c", R"(void use(int);
    static inline void inner(int n) {
      for (int i = 0; i < n; ++i) use(i);
    }
    static inline void middle(int n) {
      inner(n);
      inner(n * 3);
    }
    int outer(int n) {
      middle(n);
      middle(n + 7);
      return n;
    })");
  for (const std::string compiler : {"gcc", "clang"}) {
    must_run(compiler + " -O2 -g -shared -fPIC -nostdlib $PWD/inlined.c -o inlined.so");
    const auto ours = read_source_records(must_run("unspool export inlined.so --to breakpad -o -"));
    std::string addresses;
    for (const auto& [address, place] : ours) addresses += fmt::format(" {:#x}", address);
    const auto theirs = parse_json_lines(must_run(fmt::format(
        "printf '%s\\n'{} | llvm-symbolizer --output-style=JSON -e inlined.so", addresses)));
    ASSERT_GT(theirs.size(), 50);
    for (const llvm::json::Object& each : theirs) {
      std::string expected;
      std::string callee;
      for (const llvm::json::Object& frame : objects_at(each, "Symbol")) {
        expected += fmt::format("{}{}:{}", callee, text_at(frame, "FileName"),
                                static_cast<int>(number_at(frame, "Line")));
        callee = " " + text_at(frame, "FunctionName") + " ";
      }
      EXPECT_EQ(ours.at(address_at(each, "Address")), expected);
    }
  }
}

}  // namespace
}  // namespace unspool::test
