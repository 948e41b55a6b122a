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

}  // namespace
}  // namespace unspool::test
