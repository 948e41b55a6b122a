#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"

namespace unspool {

static_assert(std::endian::native == std::endian::little, "sidecars are used in place");

using Bytes = std::span<const uint8_t>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Range>
Bytes bytes_of(const Range& range) {
  return {reinterpret_cast<const uint8_t*>(std::data(range)), std::span(range).size_bytes()};
}

inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail("cut short: {} bytes at offset {:#x} lie past the end", size, offset);
  }
  return bytes.subspan(offset, size);
}

constexpr int64_t sign_extend(uint64_t value, unsigned bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

constexpr uint64_t low_bits(uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

// Reads little-endian data, and throws rather than pass the end.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes, uint64_t offset = 0)
      : begin_(bytes.data()), next_(begin_), end_(begin_ + bytes.size()) {
    skip(offset);
  }

  size_t offset() const { return next_ - begin_; }
  size_t remaining() const { return end_ - next_; }
  bool done() const { return next_ == end_; }

  [[gnu::always_inline]] Bytes bytes(uint64_t count) {
    if (count > remaining()) fail_cut_short(offset());
    next_ += count;
    return {next_ - count, count};
  }
  void skip(uint64_t count) { bytes(count); }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  uint8_t u8() { return read<uint8_t>(); }
  uint16_t u16() { return read<uint16_t>(); }
  uint32_t u32() { return read<uint32_t>(); }
  uint64_t u64() { return read<uint64_t>(); }

  // An unsigned number of 1, 2, 4 or 8 bytes.
  uint64_t sized(unsigned size) {
    if (size == 8) return u64();
    if (size == 4) return u32();
    return size == 2 ? u16() : u8();
  }

  uint64_t uleb() { return leb().value; }
  int64_t sleb() {
    const auto [value, bits] = leb();
    return sign_extend(value, bits < 64 ? bits : 64);
  }

  std::string_view c_string() {
    const std::string_view rest = as_text({next_, end_});
    const std::string_view text = rest.substr(0, rest.find('\0'));
    skip(text.size() + 1);
    return text;
  }

 private:
  struct Leb {
    uint64_t value;
    unsigned bits;
  };

  // These take numbers by value, so that a reader can live in registers.
  [[noreturn, gnu::noinline]] static void fail_cut_short(size_t offset) {
    fail("cut short at offset {:#x}", offset);
  }
  [[noreturn, gnu::noinline]] static void fail_too_long(size_t offset) {
    fail("a LEB128 number at offset {:#x} is longer than 64 bits", offset);
  }

  [[gnu::always_inline]] Leb leb() {
    if (!done() && *next_ < 0x80) return {*next_++, 7};
    uint64_t value = 0;
    for (unsigned bits = 0; bits < 64; bits += 7) {
      const uint8_t byte = u8();
      value |= uint64_t{byte & 0x7fU} << bits;
      if (byte < 0x80) return {value, bits + 7};
    }
    fail_too_long(offset());
  }

  const uint8_t* begin_;
  const uint8_t* next_;
  const uint8_t* end_;
};

}  // namespace unspool
