// Frames of many shapes, in a program that needs no library. run() goes through them all.
#include <stddef.h>

#define APART __attribute__((noinline))

struct big {
  long words[6];
};

volatile long sink;

APART void touch(volatile char* bytes, size_t size) { bytes[0] = bytes[size - 1] = 1; }

// Compilers may call this to copy a struct.
__attribute__((visibility("hidden"))) void* memcpy(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; ++i) ((volatile char*)to)[i] = ((const char*)from)[i];
  return to;
}

APART long leaf(long x) { return x * 3 + 1; }

APART long many_saves(long a, long b, long c) {
  long d = leaf(a), e = leaf(b), f = leaf(c), g = leaf(d), h = leaf(e);
  return leaf(a ^ b) + a * b + c * d + e * f + g * h;
}

APART long shrink_wrapped(long x) { return x < 2 ? x : leaf(x) + shrink_wrapped(x - 1) * 2; }

APART long large_frame(long x) {
  char bytes[70000];
  touch(bytes, sizeof bytes);
  return bytes[0] + x;
}

APART long variable_frame(long count) {
  long total = 0;
  for (long i = 1; i <= count; ++i) {
    char bytes[i * 24];
    touch(bytes, sizeof bytes);
    total += bytes[0];
  }
  return total;
}

APART long realigned(long x) {
  _Alignas(128) char bytes[128];
  touch(bytes, sizeof bytes);
  return bytes[0] + x;
}

APART long stack_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                           long j) {
  return leaf(a + b + c + d + e) + f + g + h + i + j;
}

APART struct big returns_struct(long x) {
  struct big result;
  for (int i = 0; i < 6; ++i) result.words[i] = leaf(x + i);
  return result;
}

APART long dispatch(long x) {
  switch (x) {
    case 0: return leaf(x) + 1;
    case 1: return many_saves(x, 2, 3) * 2;
    case 2: sink = x; return 7;
    case 3: return leaf(x * 5);
    case 4: return returns_struct(x).words[3];
    case 5: return stack_arguments(x, 1, 2, 3, 4, 5, 6, 7, 8, 9) - 1;
    case 6: return realigned(x) ^ 3;
    default: return -1;
  }
}

APART long threaded(const volatile char* code) {
  static void* const labels[] = {&&stop, &&add, &&call};
  long total = 0;
  goto* labels[(int)*code++];
add:
  total += 3;
  goto* labels[(int)*code++];
call:
  total += leaf(total);
  goto* labels[(int)*code++];
stop:
  return total;
}

long (*volatile pointer)(long) = shrink_wrapped;

long run(void) {
  static const volatile char code[] = {1, 2, 1, 2, 0};
  long total = threaded(code) + large_frame(sink) + variable_frame(sink + 3) + pointer(4);
  for (long i = 0; i < 8; ++i) total += dispatch(i);
  return total;
}
