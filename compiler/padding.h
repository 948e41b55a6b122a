#pragma once

#include <bitset>

#include "formats/elf.h"
#include "formats/pieces.h"

namespace unspool {

// Looks at the gaps between functions.
class PaddingFinder {
 public:
  static constexpr uint64_t kLongestGap = 64;
  static constexpr size_t kMostPieces = 512;

  explicit PaddingFinder(const ElfFile& elf) : elf_(elf) {}

  // For each of `count` pieces, whether only a short gap of padding parts it from the next.
  std::bitset<kMostPieces> find(const Pieces& pieces, size_t first, size_t count);

 private:
  bool is_padding(Bytes gap);

  const ElfFile& elf_;
  std::array<uint8_t, 32 << 10> buffer_;
  std::array<std::string, kLongestGap + 1> known_;  // the last padding seen of each size
};

}  // namespace unspool
