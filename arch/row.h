// A row says where the caller's state is, for a range of addresses. Readers produce rows, the
// emulator judges and derives them, and the compiler packs them.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "arch/register.h"
#include "base/address.h"

namespace unspool {

// Where a row came from. Sidecars store these numbers.
enum class Source : uint8_t { repaired, eh_frame, debug_frame, gopclntab, exidx, sframe };

// Why a table cannot hold a row. Sidecars store these numbers.
enum class Unsupported : uint8_t {
  expression,
  offset_too_large,
  scalable_frame,
  register_not_general,
  no_cfa_rule,
  no_return_address_rule,
  corrupt_entry,
  too_many_opcodes,
};

std::string_view name_of(Source source);
std::string_view name_of(Unsupported reason);

struct alignas(8) Location {
  enum class Kind : uint8_t {
    same,       // the register still holds the caller's value
    undefined,  // the caller's value is gone
    value,      // regs[base] + offset
    memory,     // *(regs[base] + offset) + addend
    opaque,     // stated, but not in any of these forms
    indexed,    // *(regs[base] + offset + regs[index] * scale) + addend, as OpenSSL finds its CFA

    // For code that lowers SP by an amount which varies, and keeps that amount to add it back:
    plus_register,  // regs[base] + offset + regs[index] * scale
    plus_slot,      // regs[base] + *(regs[base] + offset) + addend
  };

  Kind kind = Kind::same;
  Register base = 0;
  int16_t vector_granules = 0;  // scalable frames add this multiple of VG to `offset`
  int32_t offset = 0;
  int32_t addend = 0;
  uint16_t index = 0;  // a Register. It is this wide so that there is no padding to compare.
  int16_t scale = 0;

  static Location undefined() { return make(Kind::undefined, 0, 0, 0); }
  static Location opaque(Unsupported reason) {
    return make(Kind::opaque, 0, std::to_underlying(reason), 0);
  }
  static Location value(Register base, int64_t offset = 0) {
    return make(Kind::value, base, offset, 0);
  }
  static Location memory(Register base, int64_t offset, int64_t addend = 0) {
    return make(Kind::memory, base, offset, addend);
  }

  static Location plus_slot(Register base, int64_t offset, int64_t addend) {
    return make(Kind::plus_slot, base, offset, addend);
  }

  // `plain` is a value, or is in memory.
  static Location indexed(const Location& plain, Register index, int16_t scale) {
    Location location = plain;
    location.kind = plain.kind == Kind::value ? Kind::plus_register : Kind::indexed;
    location.index = index;
    location.scale = scale;
    return location;
  }

  void assign(const Location& other) { copy_words(other.word(0), other.word(1)); }

  // Whether it is one of the two forms with one register, which nearly all are.
  bool has_base() const { return kind == Kind::value || kind == Kind::memory; }
  bool is_computed() const { return has_base() || kind >= Kind::indexed; }
  bool has_index() const { return kind == Kind::indexed || kind == Kind::plus_register; }
  bool reads_memory() const {
    return kind == Kind::memory || kind == Kind::indexed || kind == Kind::plus_slot;
  }
  Unsupported why_opaque() const { return static_cast<Unsupported>(offset); }
  bool operator==(const Location& other) const {
    return std::memcmp(this, &other, sizeof other) == 0;
  }

 private:
  // Locations are copied and compared a word at a time, which would stall behind narrower stores.
  static Location make(Kind kind, Register base, int64_t offset, int64_t addend) {
    if (!std::in_range<int32_t>(offset) || !std::in_range<int32_t>(addend)) [[unlikely]] {
      return {Kind::opaque, 0, 0, std::to_underlying(Unsupported::offset_too_large)};
    }
    const uint64_t head =
        std::to_underlying(kind) | base << 8 | static_cast<uint64_t>(offset) << 32;
    Location location;
    location.copy_words(head, static_cast<uint32_t>(addend));
    return location;
  }
  uint64_t word(size_t which) const { return std::bit_cast<std::array<uint64_t, 2>>(*this)[which]; }
  void copy_words(uint64_t head, uint64_t tail) {
    std::memcpy(static_cast<void*>(this), &head, sizeof head);
    std::memcpy(reinterpret_cast<char*>(this) + sizeof head, &tail, sizeof tail);
  }
};

// How a return address was signed. An unwinder checks a signature with the key that the CIE names,
// and with the CFA as the modifier.
enum class SigningKey : uint8_t {
  a,
  b,
  unusable,  // with another key or modifier, which no row can describe
  any,       // of a row that does not say, because its reader only strips the signature
};

class Row {
 public:
  Location cfa = Location::opaque(Unsupported::no_cfa_rule);
  Location ra = Location::opaque(Unsupported::no_return_address_rule);
  Source source = Source::eh_frame;
  bool signal_frame = false;
  bool signed_ra = false;   // the return address carries a pointer-authentication code
  bool calls_only = false;  // holds at calls, and perhaps not between them
  SigningKey key = SigningKey::any;
  bool signs_with_pc = false;  // as PAuth_LR does
  uint32_t args_size = 0;      // bytes of pushed arguments that a landing pad expects to be gone

  // The rule for kSp is `same` where the caller's stack pointer is the CFA, as is usual.
  const Location& operator[](Register reg) const { return saved_[reg]; }
  [[gnu::always_inline]] void set(Register reg, const Location& location) {
    const bool itself = location.kind == Location::Kind::value &&
                        location == Location::value(reg == kSp ? kCfa : reg);
    if (location.kind == Location::Kind::same || itself) {
      saved_[reg] = {};
      moved_.erase(reg);
    } else {
      saved_[reg].assign(location);
      moved_.insert(reg);
    }
  }

  // Also for kCfa, and kPc for the return address.
  const Location& rule_for(Register reg) const {
    return reg == kCfa ? cfa : (reg == kPc ? ra : saved_[reg]);
  }

  // The registers whose rule is not `same`.
  RegisterSet moved() const { return moved_; }
  bool outermost() const { return ra.kind == Location::Kind::undefined; }
  bool operator==(const Row&) const = default;

 private:
  RegisterSet moved_;
  std::array<Location, kMaxRegisters> saved_{};
};

struct RangedRow {
  Range range;
  Row row;
};

}  // namespace unspool
