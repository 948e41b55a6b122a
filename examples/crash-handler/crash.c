// Prints the stack when the program crashes. `unspool symbolize` adds names and lines to that log.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool_self.h>

static void say(const char* text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) _exit(2);
}

// A signal handler may not call printf().
static void say_number(const char* prefix, uint64_t number, unsigned base) {
  char digits[24] = "";
  char* first = digits + sizeof digits - 1;
  do *--first = "0123456789abcdef"[number % base];
  while (number /= base);
  say(prefix);
  say(first);
}

static void on_crash(int number, siginfo_t* info, void* context) {
  (void)info;
  uint64_t pcs[128];
  unspool_end end;
  const size_t depth = unspool_backtrace(context, pcs, sizeof pcs / sizeof *pcs, &end);
  for (size_t i = 0; i < depth; ++i) {
    say_number("#", i, 10);
    unspool_site site;
    if (unspool_locate(pcs[i], &site)) {
      say(" ");
      say(site.path);
      say_number("+0x", site.address, 16);
      say(" ");
      say(site.build_id);
    } else {
      say_number(" 0x", pcs[i], 16);
    }
    say("\n");
  }
  say(unspool_end_name(end));
  say("\n");
  _exit(128 + number);
}

static void install_crash_handler(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
}

static int* volatile nowhere;

static int compare_badly(const void* a, const void* b) {
  return *(const int*)a - *(const int*)b + *nowhere;
}

int main(void) {
  install_crash_handler();
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare_badly);
  return numbers[0];
}
