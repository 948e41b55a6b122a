#pragma once

#include <llvm/Support/LEB128.h>

#include <array>
#include <vector>

#include "base/bytes.h"

namespace unspool {

// Appends little-endian data to a buffer.
class ByteWriter {
 public:
  explicit ByteWriter(std::vector<uint8_t>& buffer) : buffer_(buffer) {}

  size_t offset() const { return buffer_.size(); }

  void bytes(Bytes data) { buffer_.insert(buffer_.end(), data.begin(), data.end()); }
  template <class T>
  void write(const T& value) {
    bytes(bytes_of(std::span(&value, 1)));
  }
  void u8(uint8_t value) { buffer_.push_back(value); }
  void u16(uint16_t value) { write(value); }
  void u32(uint32_t value) { write(value); }

  // The low `size` bytes of a number.
  void sized(uint64_t value, unsigned size) { bytes(bytes_of(std::span(&value, 1)).first(size)); }

  void uleb(uint64_t value) {
    std::array<uint8_t, kLongestLeb> encoded{};
    bytes({encoded.data(), llvm::encodeULEB128(value, encoded.data())});
  }
  void sleb(int64_t value) {
    std::array<uint8_t, kLongestLeb> encoded{};
    bytes({encoded.data(), llvm::encodeSLEB128(value, encoded.data())});
  }

  void c_string(std::string_view text) {
    bytes(bytes_of(text));
    u8(0);
  }

  // Pads with zeros.
  void align(uint64_t alignment) {
    if (alignment > 1) buffer_.resize(offset() + -offset() % alignment);
  }

 private:
  static constexpr size_t kLongestLeb = 10;
  std::vector<uint8_t>& buffer_;
};

// Replaces the `size` bytes at `offset` with the low bytes of a number.
inline void overwrite(std::span<uint8_t> buffer, uint64_t offset, uint64_t value, unsigned size) {
  slice(buffer, offset, size);
  std::memcpy(buffer.data() + offset, &value, size);
}

}  // namespace unspool
