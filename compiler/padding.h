#pragma once

#include "formats/elf.h"

namespace unspool {

// Looks at the gaps between functions, best in order of address.
class PaddingFinder {
 public:
  static constexpr uint64_t kLongestGap = 64;

  explicit PaddingFinder(const ElfFile& elf) : elf_(elf) {}

  // Whether the gap is short, and holds nothing but padding.
  bool fills(Range gap) {
    if (gap.empty() || gap.size() > kLongestGap) return gap.empty();
    if (gap.begin < window_.begin || gap.end > window_.end) {
      contents_ = elf_.file().fetch(elf_.bytes_at(gap.begin), buffer_);
      window_ = {gap.begin, gap.begin + contents_.size()};
      if (gap.end > window_.end) return false;
    }
    const Bytes bytes = contents_.subspan(gap.begin - window_.begin, gap.size());
    std::string& known = known_[gap.size()];
    if (as_text(bytes) == known) return true;
    if (elf_.arch().padding_length(bytes) != bytes.size()) return false;
    known = as_text(bytes);
    return true;
  }

 private:
  const ElfFile& elf_;
  Range window_;
  Bytes contents_;
  std::array<uint8_t, 32 << 10> buffer_{};
  std::array<std::string, kLongestGap + 1> known_;  // the last padding seen of each size
};

}  // namespace unspool
