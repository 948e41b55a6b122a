// What eBPF's arithmetic and comparisons do to numbers. Word is uint32_t or uint64_t.
#pragma once

#include <linux/bpf.h>

#include <type_traits>

#include "base/error.h"

namespace unspool {

template <class Word>
[[gnu::always_inline]] inline Word compute(unsigned operation, Word a, Word b) {
  const unsigned shift = b % (sizeof a * 8);
  switch (operation) {
    case BPF_ADD: return a + b;
    case BPF_SUB: return a - b;
    case BPF_MUL: return a * b;
    case BPF_DIV: return b == 0 ? 0 : a / b;
    case BPF_MOD: return b == 0 ? a : a % b;
    case BPF_OR: return a | b;
    case BPF_AND: return a & b;
    case BPF_XOR: return a ^ b;
    case BPF_LSH: return a << shift;
    case BPF_RSH: return a >> shift;
    case BPF_ARSH: return static_cast<std::make_signed_t<Word>>(a) >> shift;
    case BPF_NEG: return -a;
    case BPF_MOV: return b;
    default: fail("unknown eBPF operation {:#x}", operation);
  }
}

template <class Word>
[[gnu::always_inline]] inline bool holds(unsigned condition, Word a, Word b) {
  const auto signed_a = static_cast<std::make_signed_t<Word>>(a);
  const auto signed_b = static_cast<std::make_signed_t<Word>>(b);
  switch (condition) {
    case BPF_JEQ: return a == b;
    case BPF_JNE: return a != b;
    case BPF_JSET: return (a & b) != 0;
    case BPF_JGT: return a > b;
    case BPF_JGE: return a >= b;
    case BPF_JLT: return a < b;
    case BPF_JLE: return a <= b;
    case BPF_JSGT: return signed_a > signed_b;
    case BPF_JSGE: return signed_a >= signed_b;
    case BPF_JSLT: return signed_a < signed_b;
    case BPF_JSLE: return signed_a <= signed_b;
    default: fail("unknown eBPF condition {:#x}", condition);
  }
}

constexpr unsigned access_size(uint8_t code) {
  if (BPF_SIZE(code) == BPF_DW) return 8;
  if (BPF_SIZE(code) == BPF_W) return 4;
  return BPF_SIZE(code) == BPF_H ? 2 : 1;
}

}  // namespace unspool
