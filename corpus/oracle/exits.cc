// Every way for control to leave a function but a plain return, and calls of unusual kinds.
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#define APART __attribute__((noinline))

static volatile long sink;

struct Failure {
  long code;
};

struct Guard {
  long value;
  APART ~Guard() { sink = sink + value; }
};

APART long thrower(long depth) {
  const Guard guard{depth};
  if (depth == 0) throw Failure{sink};
  return thrower(depth - 1) + sink;
}

APART long rethrower(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  char bytes[a + 40];
  try {
    return thrower(a) + std::snprintf(bytes, sizeof bytes, "%ld", b + c + d + e + f + g + h + i);
  } catch (int) {
    return 0;
  } catch (...) {
    sink = b * c;
    throw;
  }
}

APART long catcher(long x) {
  try {
    return rethrower(x, sink, 2, 3, 4, 5, 6, 7, sink);
  } catch (const Failure& failure) {
    return failure.code % 7 + x;
  }
}

std::jmp_buf place;
sigjmp_buf place_with_mask;

APART long jumper(long depth) {
  if (depth == 0) std::longjmp(place, 1);
  return jumper(depth - 1) * sink;
}

APART long lander(long depth) {
  if (setjmp(place) == 0) return jumper(depth) + 1;
  return sink;
}

// qemu 7.2 enters a handler on x86-64 with the stack misaligned.
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void on_signal(int number, siginfo_t*, void*) {
  sink = catcher(number % 3);
}
void on_plain_signal(int number) { sink = number; }
void on_fault(int) { siglongjmp(place_with_mask, 1); }

APART void signals() {
  static char other_stack[1 << 17];
  const stack_t stack{other_stack, 0, sizeof other_stack};
  sigaltstack(&stack, nullptr);
  for (const int flags : {0, static_cast<int>(SA_ONSTACK)}) {
    struct sigaction action{};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
  }
  signal(SIGUSR2, on_plain_signal);
  raise(SIGUSR2);
  signal(SIGSEGV, on_fault);
  long* volatile nowhere = nullptr;
  if (sigsetjmp(place_with_mask, 1) == 0) *nowhere = 1;
}

ucontext_t resumer, coroutine;

APART void yield(long value) {
  sink = value;
  swapcontext(&coroutine, &resumer);
  sink = sink + value;
}

void count_to_three() {
  for (long i = 0; i < 3; ++i) yield(lander(i));
}

APART void coroutines() {
  static char stack[1 << 17];
  getcontext(&coroutine);
  coroutine.uc_stack = {stack, 0, sizeof stack};
  coroutine.uc_link = &resumer;
  makecontext(&coroutine, count_to_three, 0);
  for (int i = 0; i < 4; ++i) swapcontext(&resumer, &coroutine);
}

void* thread_main(void* exits) {
  const Guard guard{catcher(2)};
  if (exits != nullptr) pthread_exit(nullptr);
  return nullptr;
}

APART void threads_and_children() {
  for (void* exits : {static_cast<void*>(nullptr), static_cast<void*>(&place)}) {
    pthread_t thread;
    pthread_create(&thread, nullptr, thread_main, exits);
    pthread_join(thread, nullptr);
  }
  if (vfork() == 0) _exit(0);
  wait(nullptr);
}

APART double variadic(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  double total = 0;
  while (count-- > 0) total += va_arg(arguments, double) * catcher(0);
  va_end(arguments);
  return total;
}

int compare(const void* a, const void* b) {
  return *static_cast<const char*>(a) - *static_cast<const char*>(b);
}

[[noreturn]] APART void leave(long a, long b) {
  const long first = lander(a);
  std::printf("%ld %ld\n", first, lander(b) * b);
  std::exit(0);
}

extern "C" int take_exits() {
  char letters[] = "unwinding";
  std::qsort(letters, sizeof letters - 1, 1, compare);
  sink = catcher(3) + lander(3) + static_cast<long>(variadic(3, 1.0, 2.0, 3.0));
  signals();
  coroutines();
  threads_and_children();
  leave(1, 2);
}
