// Crashes under two frames whose sizes depend on SVE's vector length.
#include <arm_sve.h>

#ifndef AT_THE_BOTTOM
#define AT_THE_BOTTOM (*(volatile int*)0 = 0)
#endif

__attribute__((noinline)) void bottom(void* vectors) {
  __asm__ volatile("" : : "r"(vectors) : "memory");
  AT_THE_BOTTOM;
}

__attribute__((noinline)) int inner(int number) {
  svint32_t one = svdup_s32(number);
  bottom(&one);
  return svaddv(svptrue_b32(), one);
}

// One that takes a vector has to save z8 to z23.
__attribute__((noinline)) svint32_t outer(svint32_t vector) {
  return svadd_x(svptrue_b32(), vector, inner(svlastb(svptrue_b32(), vector)));
}

int main(int count, char** arguments) {
  (void)arguments;
  return svaddv(svptrue_b32(), outer(svdup_s32(count))) == 1;
}
