// Aborts, unless the exception can pass through hop().
#include <cstdio>

extern "C" void hop(void (*function)());

int main() {
  try {
    hop([] { throw 1; });
  } catch (int) {
    std::puts("caught");
  }
}
