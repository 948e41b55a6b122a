// Spins in a function whose CFI leaves out a push, and then in one that has no CFI at all.
#include <time.h>

void forgets_push(void);
void has_no_rows(void);
__asm__(
    ".text\n"
    ".type forgets_push, @function; forgets_push: .cfi_startproc\n"
    "  push %rbx; mov $1000000, %ebx; 1: dec %ebx; jnz 1b; pop %rbx; ret\n"
    ".cfi_endproc; .size forgets_push, . - forgets_push\n"
    ".type has_no_rows, @function; has_no_rows:\n"
    "  push %rbp; mov $1000000, %ebp; 1: dec %ebp; jnz 1b; pop %rbp; ret\n"
    ".size has_no_rows, . - has_no_rows");

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 5) {
    forgets_push();
    has_no_rows();
  }
  return 0;
}
