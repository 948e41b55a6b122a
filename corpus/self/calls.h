// Varied stacks. Each few bits of a path choose the next of 256 functions, of four kinds.
#pragma once

#include <alloca.h>

static void (*at_the_bottom)(unsigned long path);
static void (*const functions[256])(unsigned long);

// The low byte counts the calls that are left.
static inline __attribute__((always_inline)) void descend(unsigned long path) {
  const unsigned long mixed = ((path >> 8) * 2654435761U + 12345) << 8 | ((path & 255) - 1);
  (path & 255 ? functions[mixed >> 24 & 255] : at_the_bottom)(mixed);
  __asm__ volatile("");
}

#define FUNCTION(n)                                                              \
  static void function##n(unsigned long path) {                                  \
    volatile char fixed[0x##n % 4 == 1 ? 200 + 0x##n : 8];                       \
    volatile char* frame = 0x##n % 4 == 2 ? alloca(path / 256 % 64 + 8) : fixed; \
    frame[0] = 0;                                                                \
    descend(path);                                                               \
    frame[1] = 0x##n % 4 == 3 ? path : 0x##n;                                    \
  }
#define POINTER(n) function##n,
#define FOUR(DO, n, a, b, c, d) DO(n##a) DO(n##b) DO(n##c) DO(n##d)
#define SIXTEEN(DO, n) \
  FOUR(DO, n, 0, 1, 2, 3) FOUR(DO, n, 4, 5, 6, 7) FOUR(DO, n, 8, 9, a, b) FOUR(DO, n, c, d, e, f)
#define SIXTY_FOUR(DO, a, b, c, d) SIXTEEN(DO, a) SIXTEEN(DO, b) SIXTEEN(DO, c) SIXTEEN(DO, d)
#define ALL(DO)              \
  SIXTY_FOUR(DO, 0, 1, 2, 3) \
  SIXTY_FOUR(DO, 4, 5, 6, 7) SIXTY_FOUR(DO, 8, 9, a, b) SIXTY_FOUR(DO, c, d, e, f)

ALL(FUNCTION)
static void (*const functions[256])(unsigned long) = {ALL(POINTER)};
