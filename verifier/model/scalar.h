// What the verifier knows of a number: some of its bits, and bounds on it and on its low half.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "verifier/model/kernel.h"

namespace unspool::model {

struct Bits {
  uint64_t ones = 0;
  uint64_t unknown = ~uint64_t{0};

  uint64_t possible() const { return ones | unknown; }
  Bits masked(uint64_t mask) const { return {ones & mask, unknown & mask}; }
  Bits meet(Bits other) const {
    return {(ones | other.ones) & ~(unknown & other.unknown), unknown & other.unknown};
  }
  bool operator==(const Bits&) const = default;
};

template <class T>
struct Interval {
  T min = std::numeric_limits<T>::min();
  T max = std::numeric_limits<T>::max();

  bool contains(Interval other) const { return min <= other.min && other.max <= max; }
  bool overlaps(Interval other) const { return min <= other.max && other.min <= max; }

  // Learns from bounds on the same bits read as another type, unless they wrap around in this one.
  template <class Other>
  void meet(Interval<Other> other) {
    const Interval cast{static_cast<T>(other.min), static_cast<T>(other.max)};
    if (cast.min > cast.max) return;
    min = cast.min > min ? cast.min : min;
    max = cast.max < max ? cast.max : max;
  }
  bool operator==(const Interval&) const = default;
};

template <class Word>
struct Bounds {
  Interval<Word> u;
  Interval<std::make_signed_t<Word>> s;

  bool operator==(const Bounds&) const = default;
};

struct Scalar {
  Bits bits;
  Bounds<uint64_t> whole;
  Bounds<uint32_t> low;

  static Scalar constant(uint64_t value);
  static Scalar of_size(unsigned bytes) { return Scalar().truncated(bytes); }

  bool is_constant() const { return bits.unknown == 0; }
  bool is_zero() const { return bits.possible() == 0; }
  bool fits_in(unsigned bytes) const { return bytes == 8 || whole.u.max >> bytes * 8 == 0; }
  bool contains(const Scalar& other) const;
  Scalar truncated(unsigned bytes) const;
  Scalar sign_extended(unsigned bytes) const;

  // Lets the bits and the four intervals each narrow the others.
  Scalar& tighten();

  bool operator==(const Scalar&) const = default;
};

// `operation` is BPF_ADD or one of its kin. Results are only as exact as the kernel's are.
Scalar calculate(const Kernel& kernel, unsigned operation, bool wide, const Scalar& a,
                 const Scalar& b);

struct Comparison {
  unsigned condition;  // BPF_JEQ or one of its kin
  bool wide;
};

// The outcome, if the kernel can see that there is only one.
std::optional<bool> decide(const Kernel& kernel, Comparison comparison, Scalar a, Scalar b);

// Narrows both operands to the values that give `outcome`.
void assume(const Kernel& kernel, Comparison comparison, bool outcome, Scalar& a, Scalar& b);

}  // namespace unspool::model
