// Spins below 300 frames of 1 KiB, for the milliseconds of processor time that its last argument
// gives. With a library before that, it spins in the library's copy of descend().
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline, noclone)) int descend(int depth, clock_t until) {
  volatile char frame[1024];
  frame[0] = depth;
  if (depth > 1) return descend(depth - 1, until) + frame[0];
  while (clock() < until) {
    for (int i = 0; i < 100000; ++i) frame[i % 1024] = i;
  }
  return frame[0];
}

int main(int argc, char** argv) {
  int (*function)(int, clock_t) = argc > 2 ? dlsym(dlopen(argv[1], RTLD_NOW), "descend") : descend;
  return function(300, atol(argv[argc - 1]) * (CLOCKS_PER_SEC / 1000)) == 0;
}
