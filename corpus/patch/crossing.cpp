// Looks at its own stack from inside the functions of hops.S, in the way that its argument names,
// and exits with 0 if it could see past both. With "trap" or "stop" it leaves that to a debugger.
#include <execinfo.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#ifdef WITH_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#define backtrace unw_backtrace
#endif

extern "C" void bare(void (*function)());
extern "C" void miscounted(void (*function)());

namespace {

const char* way;
void* in_main;
bool cleaned_up;
volatile long seed = 3;

struct Guard {
  ~Guard() { cleaned_up = true; }
};

}  // namespace

extern "C" void innermost() {
  if (std::strcmp(way, "throw") == 0) throw 1;
  if (std::strcmp(way, "trap") == 0) __builtin_trap();
  if (std::strcmp(way, "stop") == 0) std::raise(SIGSTOP);
  std::array<void*, 32> frames{};
  backtrace(frames.data(), frames.size());
  for (void* frame : frames) {
    if (frame == in_main) std::exit(0);
  }
  std::exit(1);
}

extern "C" void between() {
  const Guard guard;
  miscounted(innermost);
}

// These values live in callee-saved registers, which the throw has to bring back.
extern "C" [[gnu::noinline]] bool outer(long a, long b, long c, long d, long e, double f) {
  in_main = __builtin_return_address(0);
  try {
    bare(between);
  } catch (int) {
    return cleaned_up && a == 3 && b == 6 && c == 9 && d == 12 && e == 15 && f == 18;
  }
  return false;
}

int main(int /*argc*/, char** argv) {
  way = argv[1];
  return outer(seed, seed * 2, seed * 3, seed * 4, seed * 5, static_cast<double>(seed * 6)) ? 0 : 1;
}
