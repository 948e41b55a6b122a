// What a conditional jump can be seen to do, and what each of its outcomes teaches.
#include <linux/bpf.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "verifier/model/scalar.h"

namespace unspool::model {
namespace {

// Every condition is one of four relations, perhaps negated, perhaps with its operands swapped.
struct Relation {
  enum class Kind : uint8_t { equal, shares_bits, less, signed_less } kind;
  bool negated = false;
  bool swapped = false;
};
using enum Relation::Kind;

Relation relation_of(unsigned condition) {
  switch (condition) {
    case BPF_JEQ: return {equal};
    case BPF_JNE: return {equal, true};
    case BPF_JSET: return {shares_bits};
    case BPF_JLT: return {less};
    case BPF_JGE: return {less, true};
    case BPF_JGT: return {less, false, true};
    case BPF_JLE: return {less, true, true};
    case BPF_JSLT: return {signed_less};
    case BPF_JSGE: return {signed_less, true};
    case BPF_JSGT: return {signed_less, false, true};
    case BPF_JSLE: return {signed_less, true, true};
    default: fail("it uses a kind of jump ({:#x}) that the model does not know", condition);
  }
}

// The part of a scalar that a comparison of one width sees.
template <class Word>
struct Operand {
  Bits& bits;
  Bounds<Word>& bounds;

  Bits seen() const { return bits.masked(std::numeric_limits<Word>::max()); }
  bool is_constant() const { return seen().unknown == 0; }
  void learn(Bits known) const {
    constexpr uint64_t kMask = std::numeric_limits<Word>::max();
    bits = bits.meet({known.ones & kMask, known.unknown | ~kMask});
  }
};

template <class Work>
auto with_operands(Comparison comparison, Scalar& a, Scalar& b, Work work) {
  return comparison.wide ? work(Operand{a.bits, a.whole}, Operand{b.bits, b.whole})
                         : work(Operand{a.bits, a.low}, Operand{b.bits, b.low});
}

template <class T>
std::optional<bool> is_less(Interval<T> a, Interval<T> b) {
  if (a.max < b.min) return true;
  if (a.min >= b.max) return false;
  return std::nullopt;
}

template <class Word>
std::optional<bool> holds(const Kernel& kernel, Relation::Kind kind, Operand<Word> a,
                          Operand<Word> b) {
  if (kind == less) return is_less(a.bounds.u, b.bounds.u);
  if (kind == signed_less) return is_less(a.bounds.s, b.bounds.s);
  if (kind == shares_bits) {
    if ((a.seen().ones & b.seen().ones) != 0) return true;
    if ((a.seen().possible() & b.seen().possible()) == 0) return false;
    return std::nullopt;
  }
  if (a.is_constant() && b.is_constant()) return a.seen() == b.seen();
  const bool apart = !a.bounds.u.overlaps(b.bounds.u) || !a.bounds.s.overlaps(b.bounds.s);
  if (kernel.compares_ranges && apart) return false;
  return std::nullopt;
}

template <class T>
void assume_less(bool outcome, Interval<T>& a, Interval<T>& b) {
  if (!outcome) {
    a.min = std::max(a.min, b.min);
    b.max = std::min(a.max, b.max);
  } else if (a.min < b.max) {
    a.max = std::min<T>(a.max, b.max - 1);
    b.min = std::max<T>(b.min, a.min + 1);
  }
}

// An interval can lose a value only at one of its ends.
template <class T>
void exclude(Interval<T>& interval, T value) {
  if (interval.min == interval.max) return;
  if (interval.min == value) ++interval.min;
  if (interval.max == value) --interval.max;
}

// For the two symmetric relations: what `b` teaches about `a`.
template <class Word>
void learn_from(const Kernel& kernel, Relation::Kind kind, bool outcome, Operand<Word> a,
                Operand<Word> b) {
  const uint64_t constant = b.seen().ones;
  if (kind == equal && outcome) {
    a.learn(b.bits);
    a.bounds.u.meet(b.bounds.u);
    a.bounds.s.meet(b.bounds.s);
  } else if (kind == equal && b.is_constant() && kernel.compares_ranges) {
    exclude(a.bounds.u, b.bounds.u.min);
    exclude(a.bounds.s, b.bounds.s.min);
  } else if (kind == shares_bits && b.is_constant() &&
             (!outcome || std::has_single_bit(constant))) {
    a.learn({outcome ? constant : 0, ~constant});
  }
}

}  // namespace

std::optional<bool> decide(const Kernel& kernel, Comparison comparison, Scalar a, Scalar b) {
  const Relation relation = relation_of(comparison.condition);
  return with_operands(comparison, a, b, [&](auto left, auto right) -> std::optional<bool> {
    if (!kernel.compares_ranges && !right.is_constant()) return std::nullopt;
    const std::optional<bool> result = relation.swapped ? holds(kernel, relation.kind, right, left)
                                                        : holds(kernel, relation.kind, left, right);
    return result ? std::optional(*result != relation.negated) : result;
  });
}

void assume(const Kernel& kernel, Comparison comparison, bool outcome, Scalar& a, Scalar& b) {
  const Relation relation = relation_of(comparison.condition);
  const bool related = outcome != relation.negated;
  const auto narrow = [&](auto left, auto right) {
    const bool has_constant = left.is_constant() || right.is_constant();
    const bool whole_equality = relation.kind == equal && comparison.wide;
    if (!kernel.compares_ranges && !has_constant && !whole_equality) return;
    if (relation.kind == less) return assume_less(related, left.bounds.u, right.bounds.u);
    if (relation.kind == signed_less) return assume_less(related, left.bounds.s, right.bounds.s);
    learn_from(kernel, relation.kind, related, left, right);
    learn_from(kernel, relation.kind, related, right, left);
  };
  with_operands(comparison, relation.swapped ? b : a, relation.swapped ? a : b, narrow);
  a.tighten();
  b.tighten();
}

}  // namespace unspool::model
