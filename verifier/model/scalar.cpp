// A scalar stands for a set of numbers, described five ways at once: by known bits, and by signed
// and unsigned intervals of the whole and of the low half. An operation works on each apart, and
// tighten() then lets them narrow each other. The set always holds the true value. It is no
// narrower than the kernel's on purpose, since knowing more would prune paths that the kernel
// walks.
#include "verifier/model/scalar.h"

#include <linux/bpf.h>

#include <algorithm>
#include <bit>
#include <climits>

namespace unspool::model {
namespace {

constexpr uint64_t kLowHalf = 0xffff'ffff;
constexpr unsigned kHalfBits = 32;

template <class Word>
constexpr unsigned kBitsOf = std::numeric_limits<Word>::digits;

// The ends of an interval agree on their leading bits, and so does all that lies between them.
Bits bits_within(uint64_t min, uint64_t max) {
  const uint64_t unknown = min == max ? 0 : ~uint64_t{0} >> std::countl_zero(min ^ max);
  return {min & ~unknown, unknown};
}

template <class Word>
void narrow_by_bits(Bounds<Word>& bounds, Bits bits) {
  const Word sign = bits.unknown & Word{1} << (kBitsOf<Word> - 1);
  bounds.u.meet(Interval<Word>(bits.ones, bits.possible()));
  bounds.s.meet(Interval<Word>(bits.ones | sign, bits.possible() & ~sign));
  bounds.s.meet(bounds.u);
  bounds.u.meet(bounds.s);
}

template <class T>
void share_between_halves(Interval<T>& whole, Bounds<uint32_t>& low) {
  if (whole.min >> kHalfBits == whole.max >> kHalfBits) low.u.meet(whole);
  whole.meet(Interval<T>((whole.min & ~kLowHalf) | low.u.min, (whole.max & ~kLowHalf) | low.u.max));
}

// A bit is unknown if it is in an operand, or if the two extreme results differ there.
Bits between(uint64_t least, uint64_t most, Bits a, Bits b) {
  const uint64_t unknown = (least ^ most) | a.unknown | b.unknown;
  return {least & ~unknown, unknown};
}

Bits add(Bits a, Bits b) { return between(a.ones + b.ones, a.possible() + b.possible(), a, b); }

// Long multiplication, with the product of the known ones kept apart so that it stays exact.
Bits multiply(Bits a, Bits b) {
  Bits doubt{0, 0};
  for (uint64_t rest = a.possible(); rest != 0; rest &= rest - 1) {
    const int bit = std::countr_zero(rest);
    doubt = add(doubt, {0, ((a.ones >> bit & 1) != 0 ? b.unknown : b.possible()) << bit});
  }
  return add({a.ones * b.ones, 0}, doubt);
}

template <class Word>
Bits combine_bits(unsigned operation, Bits a, Bits b) {
  const auto shift_signed = [&](uint64_t word) -> uint64_t {
    return static_cast<std::make_signed_t<Word>>(word) >> b.ones;
  };
  switch (operation) {
    case BPF_ADD: return add(a, b);
    case BPF_SUB: return between(a.ones - b.possible(), a.possible() - b.ones, a, b);
    case BPF_MUL: return multiply(a, b);
    case BPF_AND: return {a.ones & b.ones, (a.possible() & b.possible()) ^ (a.ones & b.ones)};
    case BPF_OR: return {a.ones | b.ones, (a.unknown | b.unknown) & ~(a.ones | b.ones)};
    case BPF_XOR: return between(a.ones ^ b.ones, a.ones ^ b.ones, a, b);
    case BPF_LSH: return {a.ones << b.ones, a.unknown << b.ones};
    case BPF_RSH: return {a.ones >> b.ones, a.unknown >> b.ones};
    default: return {shift_signed(a.ones), shift_signed(a.unknown)};
  }
}

// Bounds that overflow say nothing.
template <class T>
Interval<T> sum(Interval<T> a, Interval<T> b, bool subtract) {
  Interval<T> result;
  const bool overflows = subtract ? __builtin_sub_overflow(a.min, b.max, &result.min) ||
                                        __builtin_sub_overflow(a.max, b.min, &result.max)
                                  : __builtin_add_overflow(a.min, b.min, &result.min) ||
                                        __builtin_add_overflow(a.max, b.max, &result.max);
  return overflows ? Interval<T>() : result;
}

// Only what the bits of the result do not imply.
template <class Word>
Bounds<Word> combine_bounds(unsigned operation, const Bounds<Word>& a, const Bounds<Word>& b) {
  constexpr Word kMax = std::numeric_limits<Word>::max();
  const Word shift = b.u.min;
  switch (operation) {
    case BPF_ADD:
    case BPF_SUB: return {sum(a.u, b.u, operation == BPF_SUB), sum(a.s, b.s, operation == BPF_SUB)};
    case BPF_MUL:
      if (std::max(a.u.max, b.u.max) > kMax >> (kBitsOf<Word> / 2)) return {};
      return {{a.u.min * b.u.min, a.u.max * b.u.max}, {}};
    case BPF_AND: return {{0, std::min(a.u.max, b.u.max)}, {}};
    case BPF_OR: return {{std::max(a.u.min, b.u.min), kMax}, {}};
    case BPF_LSH:
      // The kernel gives up one bit before it must, and so loses the bounds of a 32-bit number.
      if (shift >= kBitsOf<Word> || a.u.max > (kMax / 2 + 1) >> shift) return {};
      return {{a.u.min << shift, a.u.max << shift}, {}};
    case BPF_RSH: return {{a.u.min >> shift, a.u.max >> shift}, {}};
    case BPF_ARSH: return {{}, {a.s.min >> shift, a.s.max >> shift}};
    default: return {};
  }
}

bool is_tracked(const Kernel& kernel, unsigned operation, unsigned width, const Scalar& operand) {
  switch (operation) {
    case BPF_ADD:
    case BPF_SUB:
    case BPF_AND: return true;
    case BPF_OR:
    case BPF_XOR:
    case BPF_MUL: return kernel.combines_ranges || operand.is_constant();
    case BPF_LSH:
    case BPF_RSH:
    case BPF_ARSH: return operand.is_constant() && operand.bits.ones < width;
    default: return false;
  }
}

}  // namespace

Scalar Scalar::constant(uint64_t value) {
  const auto exactly = []<class Word>(Word word) {
    const auto as_signed = static_cast<std::make_signed_t<Word>>(word);
    return Bounds<Word>{{word, word}, {as_signed, as_signed}};
  };
  return {{value, 0}, exactly(value), exactly(static_cast<uint32_t>(value))};
}

bool Scalar::contains(const Scalar& other) const {
  return whole.u.contains(other.whole.u) && whole.s.contains(other.whole.s) &&
         low.u.contains(other.low.u) && low.s.contains(other.low.s) &&
         ((other.bits.unknown | (other.bits.ones ^ bits.ones)) & ~bits.unknown) == 0;
}

Scalar Scalar::truncated(unsigned bytes) const {
  if (fits_in(bytes)) return *this;
  const uint64_t mask = ~uint64_t{0} >> (64 - bytes * 8);
  return Scalar{bits.masked(mask), {}, bytes == 4 ? low : Bounds<uint32_t>()}.tighten();
}

Scalar Scalar::sign_extended(unsigned bytes) const {
  const int64_t max = std::numeric_limits<int64_t>::max() >> (64 - bytes * 8);
  const Interval<int64_t> range{-max - 1, max};
  if (const Scalar part = truncated(bytes); range.contains(part.whole.s)) return part;
  return range.contains(whole.s) ? *this : Scalar{{}, {{}, range}, {}}.tighten();
}

Scalar& Scalar::tighten() {
  if (is_constant()) return *this = constant(bits.ones);
  for (int round = 0; round < 2; ++round) {
    narrow_by_bits(whole, bits);
    narrow_by_bits(low, bits);
    share_between_halves(whole.u, low);
    share_between_halves(whole.s, low);
    if (Interval<int64_t>(INT32_MIN, INT32_MAX).contains(whole.s)) low.s.meet(whole.s);
    const Bits low_bits = bits_within(low.u.min, low.u.max);
    bits = bits.meet(bits_within(whole.u.min, whole.u.max))
               .meet({low_bits.ones, low_bits.unknown | ~kLowHalf});
  }
  return *this;
}

Scalar calculate(const Kernel& kernel, unsigned operation, bool wide, const Scalar& a,
                 const Scalar& b) {
  const unsigned bytes = wide ? sizeof(uint64_t) : sizeof(uint32_t);
  if (!is_tracked(kernel, operation, bytes * CHAR_BIT, b.truncated(bytes))) return {};
  Scalar result;
  // A wide shift to the right brings the high half into the low one.
  if (!wide || (operation != BPF_RSH && operation != BPF_ARSH)) {
    result.low = combine_bounds(operation, a.low, b.low);
  }
  if (!wide) {
    result.bits =
        combine_bits<uint32_t>(operation, a.bits.masked(kLowHalf), b.bits.masked(kLowHalf))
            .masked(kLowHalf);
    return result.tighten();
  }
  result.bits = combine_bits<uint64_t>(operation, a.bits, b.bits);
  result.whole = combine_bounds(operation, a.whole, b.whole);
  // Compilers extend a 32-bit number by shifting it up and down again.
  if (operation == BPF_LSH && b.bits.ones == kHalfBits) {
    if (a.low.s.max >= 0) result.whole.s.max = int64_t{a.low.s.max} << kHalfBits;
    if (a.low.s.min >= 0) result.whole.s.min = int64_t{a.low.s.min} << kHalfBits;
  }
  return result.tighten();
}

}  // namespace unspool::model
