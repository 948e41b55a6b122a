#pragma once

#include <bitset>

#include "formats/entry_map.h"
#include "formats/program.h"

namespace unspool {

// Looks at the gaps between functions.
class PaddingFinder {
 public:
  static constexpr uint64_t kLongestGap = 64;
  static constexpr size_t kMostExtents = 512;

  explicit PaddingFinder(const Program& program) : program_(program) {}

  // For each of `count` extents, whether only a short gap of padding parts it from the next.
  std::bitset<kMostExtents> find(const EntryMap& extents, size_t first, size_t count);

 private:
  bool is_padding(Bytes gap);

  const Program& program_;
  std::array<uint8_t, 32 << 10> buffer_;
  std::array<std::string, kLongestGap + 1> known_;  // the last padding seen of each size
};

}  // namespace unspool
