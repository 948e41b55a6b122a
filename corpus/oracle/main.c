// The program that each row of the matrix builds, with exits.cc and a generated program.
#include <stdlib.h>
#include <string.h>

// Here the C library has one.
#define memcpy copy_bytes
#include "../programs/frames.c"

int generated_main(int argc, char** argv);
int take_exits(void);

// A callee that needs many registers, and a caller that keeps many values across it.
#define WITH_CONVENTION(name, ...)                                                             \
  APART __attribute__((__VA_ARGS__)) static long name##_callee(long a, long b, long c, long d, \
                                                               long e, long f, long g) {       \
    long h = leaf(a), i = leaf(b), j = leaf(c), k = leaf(d), l = leaf(e), m = leaf(f);         \
    return leaf(g) + a * h + b * i + c * j + d * k + e * l + f * m;                            \
  }                                                                                            \
  APART static long name##_caller(long a) {                                                    \
    long b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d);                                   \
    return name##_callee(a, b, c, d, e, sink, sink) + a * b + c * d + e;                       \
  }                                                                                            \
  __attribute__((constructor)) static void name##_test(void) { sink = name##_caller(0x123456) & 0; }

#ifdef __x86_64__
WITH_CONVENTION(microsoft, ms_abi)
#endif
#ifdef __i386__
WITH_CONVENTION(callee_pops, stdcall)
WITH_CONVENTION(fast, fastcall)
WITH_CONVENTION(in_registers, regparm(3))
#endif
#if defined __x86_64__ || defined __i386__
WITH_CONVENTION(realigns, force_align_arg_pointer)
#endif
#if defined __clang__ && (defined __x86_64__ || defined __aarch64__)
WITH_CONVENTION(keeps_most, preserve_most)
WITH_CONVENTION(keeps_none, preserve_none)
WITH_CONVENTION(swift, swiftcall)
WITH_CONVENTION(swift_tail, swiftasynccall)
#endif
#ifdef __aarch64__
WITH_CONVENTION(vector, aarch64_vector_pcs)
#endif
WITH_CONVENTION(rarely_called, cold)

APART static long realigned_and_variable(long count, long a, long b, long c, long d, long e, long f,
                                         long g, long h) {
  _Alignas(64) char fixed[96];
  char* variable = __builtin_alloca(count * 5000);
  touch(fixed, sizeof fixed);
  touch(variable, count * 5000);
  return fixed[0] + variable[0] + stack_arguments(a, b, c, d, e, f, g, h, count, sink);
}

APART static long probed_then_loops(long count) {
  char bytes[20000];
  long total = 0;
  for (long i = 0; i < count; ++i) {
    touch(bytes, sizeof bytes - i);
    total += bytes[0];
  }
  return total;
}

#ifdef FAR_SECTION
__attribute__((section(".far")))
#endif
APART static long
has_cold_part(long x) {
  const long kept = leaf(x);
  if (__builtin_expect(x == 2, 0)) {
    sink = rarely_called_caller(kept) & 0;
    return many_saves(kept, x, 3) + kept;
  }
  return kept + leaf(kept);
}

APART static void vectorised(float* restrict out, const float* in, long count) {
  float kept[64];
  for (long i = 0; i < 64; ++i) kept[i] = in[i] * (float)count;
  sink = leaf(count) & 0;
  for (long i = 0; i < count; ++i) out[i] = kept[i] + in[i];
}

static void run_generated(void) { generated_main(1, NULL); }

#ifdef SHADOW_CALL_STACK
// The C library gives no thread a shadow stack, and may change x18, so only code that calls none of
// it runs here.
__attribute__((constructor(101), no_sanitize("shadow-call-stack"))) static void with_shadow(void) {
  static long shadow[1024];
  __asm__ volatile("mov x18, %0" : : "r"(shadow));
  sink = run() + vector_caller(0x123456) + probed_then_loops(3);
  exit(0);
}
#endif

int main(void) {
  static float numbers[128];
  long total = run() + probed_then_loops(sink + 3);
  for (long i = 1; i < 4; ++i) {
    total += has_cold_part(i) + realigned_and_variable(i, total, 2, 3, 4, 5, 6, 7, sink);
  }
  vectorised(numbers, numbers + 64, sink + 40);
  sink = total & 0;
  // Last, because a generated program may never end.
  atexit(run_generated);
  // With some flags, a toolchain makes a program that no exception gets through.
#ifndef PLAIN_RETURNS
  take_exits();
#endif
}
