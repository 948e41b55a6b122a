// The abstract values, and their join.
//
// A value is a base and a constant offset. The bases that matter to an unwinder are the CFA and
// what each register held on entry. The others exist to find the targets of jumps. The lattice is
// flat:
//
//                     overwritten       unrelated data, on at least one path
//                          |
//                        lost           anything, perhaps the right thing
//             +------------+-------+
//          cfa-16   entry(rbx)   42   ...
//
// Two different exact values join to `overwritten`, not `lost`: no one rule could yield a wanted
// value on both paths. Only bounded indices form longer chains, and those are finite too.
#pragma once

#include <cstdint>
#include <optional>

#include "arch/row.h"
#include "base/bytes.h"

namespace unspool {

// What the engine knows of a register or a stack slot, in one word.
class Value {
 public:
  enum class Kind : uint8_t {
    overwritten,  // unrelated data on at least one path: a row that relies on it is wrong
    lost,         // could be anything: a row that relies on it is unproven
    stack,        // the CFA + offset + id * VG / 8, with a signed id
    dynamic,      // a stack address that varies from run to run, named by id, + offset
    merged,       // a stack address that varies with the path, named by id, + offset
    foreign,      // a stack address from an unknown source, named by id, + offset
    entry,        // what register id held on entry, + offset; with kPc, the return address
    signed_return_address,  // with the SigningKey id
    stale_link,             // the link register after the call that is node id
    distance,               // from the dynamic address id up to the CFA, + offset
    constant,               // offset + id * VG / 8, with a signed id
    address,                // in this file, at offset from the image's origin
    external,     // the pointer in the writable word at offset from the origin, such as an import
    index,        // offset + one of the multiples that id, an IndexRange, allows
    table,        // an address + such a multiple
    table_entry,  // offset + a number read from a table, as the TableRead with this id says
  };

  static constexpr unsigned kIdBits = 22;
  static constexpr unsigned kOffsetBits = 38;

  constexpr Value() = default;
  constexpr Value(Kind kind, uint32_t id, int64_t offset)
      : bits_(static_cast<uint64_t>(kind) | low_bits(id, kIdBits) << 4 |
              static_cast<uint64_t>(offset) << (4 + kIdBits)) {}

  static constexpr bool fits(int64_t offset) { return sign_extend(offset, kOffsetBits) == offset; }
  static constexpr Value overwritten() { return {}; }
  static constexpr Value lost() { return {Kind::lost, 0, 0}; }
  static constexpr Value cfa(int64_t offset = 0) { return {Kind::stack, 0, offset}; }
  static constexpr Value entry(Register reg) { return {Kind::entry, reg, 0}; }
  static constexpr Value return_address(bool is_signed = false, SigningKey key = SigningKey::any) {
    return is_signed ? Value(Kind::signed_return_address, std::to_underlying(key), 0) : entry(kPc);
  }
  static constexpr Value constant(int64_t number) {
    return fits(number) ? Value(Kind::constant, 0, number) : Value::overwritten();
  }

  constexpr Kind kind() const { return static_cast<Kind>(bits_ & 0xf); }
  constexpr uint32_t id() const { return low_bits(bits_ >> 4, kIdBits); }
  constexpr int64_t offset() const { return static_cast<int64_t>(bits_) >> (4 + kIdBits); }
  // Compilers for RISC-V size frames in halves and quarters of a vector.
  static constexpr int64_t kPartsOfVg = 8;
  constexpr int64_t vg_parts() const { return sign_extend(id(), kIdBits); }

  constexpr bool is(Kind other) const { return kind() == other; }
  constexpr bool is_unknown() const { return is(Kind::overwritten) || is(Kind::lost); }
  constexpr bool is_stack() const { return kind() >= Kind::stack && kind() <= Kind::foreign; }
  constexpr bool is_number() const {
    return low_bits(bits_, 4 + kIdBits) == static_cast<uint64_t>(Kind::constant);
  }
  constexpr bool is_return_address() const {
    return *this == return_address() || is(Kind::signed_return_address);
  }
  constexpr SigningKey key() const { return static_cast<SigningKey>(id()); }

  // Whether an unwinder needs it: the entry value of a callee-saved register, or the return
  // address.
  constexpr bool is_preserved() const {
    return (is(Kind::entry) && offset() == 0) || is(Kind::signed_return_address);
  }

  // Whether a rule could be made of it.
  constexpr bool helps_unwind() const {
    return is_stack() || is(Kind::entry) || is(Kind::signed_return_address) || is(Kind::distance);
  }

  // Whether the two differ by a known amount.
  constexpr bool shares_base(Value other) const {
    return low_bits(bits_ ^ other.bits_, 4 + kIdBits) == 0;
  }

  constexpr Value with_offset(int64_t offset) const {
    return fits(offset) ? Value(kind(), id(), offset) : Value::overwritten();
  }
  constexpr bool operator==(const Value&) const = default;

  // Groups values by their base, and orders each group by offset.
  constexpr uint64_t sort_key() const { return std::rotr(bits_ ^ uint64_t{1} << 63, 4 + kIdBits); }

 private:
  uint64_t bits_ = 0;
};

// The multiples 0, 1 << shift, ... of which there are `count`, or any number if that is zero. It is
// packed into the id of an index or a table.
struct IndexRange {
  static constexpr unsigned kShiftBits = 6;
  static constexpr uint32_t kMaxCount = (1 << (Value::kIdBits - kShiftBits - 1)) - 1;

  uint32_t count = 0;
  uint32_t shift = 0;
  bool checked = false;  // a comparison gave the count; a mask may allow more than a table has

  static constexpr IndexRange from_id(uint32_t id) {
    return {id >> (kShiftBits + 1), static_cast<uint32_t>(low_bits(id >> 1, kShiftBits)),
            id % 2 != 0};
  }
  static constexpr IndexRange of(Value value) { return from_id(value.id()); }
  constexpr uint32_t id() const { return (count << kShiftBits | shift) << 1 | (checked ? 1 : 0); }
};

// If a comparison has shown the value to be one of 0, 1, ... n - 1, then n.
constexpr std::optional<uint32_t> checked_count(Value value) {
  if (!value.is(Value::Kind::index) || value.offset() != 0) return std::nullopt;
  const IndexRange range = IndexRange::of(value);
  if (!range.checked || range.shift != 0) return std::nullopt;
  return range.count;
}

// Whether `index` is a checked one that allows all that `other` does.
constexpr bool covers(Value index, Value other) {
  const std::optional<uint32_t> count = checked_count(index);
  if (!count) return false;
  if (other.is_number()) return other.offset() >= 0 && other.offset() < *count;
  return checked_count(other).value_or(UINT32_MAX) <= *count;
}

// The address that `distance` leads back to from `address`, if it was measured from there.
constexpr std::optional<Value> add_back(Value address, Value distance) {
  if (!address.is(Value::Kind::dynamic) || !distance.is(Value::Kind::distance) ||
      address.id() != distance.id())
    return std::nullopt;
  return Value::cfa().with_offset(address.offset() + distance.offset());
}

// What may be there if either may.
constexpr Value join(Value a, Value b) {
  using Kind = Value::Kind;
  if (a == b) return a;
  if (a.is(Kind::overwritten) || b.is(Kind::overwritten)) return Value::overwritten();
  if (a.is(Kind::lost) || b.is(Kind::lost)) return Value::lost();
  if (a.is(Kind::foreign) || b.is(Kind::foreign)) return Value::lost();
  if (covers(a, b)) return a;
  if (covers(b, a)) return b;
  return Value::overwritten();
}

}  // namespace unspool
