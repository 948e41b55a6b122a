// A gap of padding can share the row before it, which saves two entries a function, but only once
// its bytes have been seen. Touching the mapping there would fault in every page of the code, so
// neighbouring gaps are read together, a window at a time.
#include "compiler/padding.h"

namespace unspool {

bool PaddingFinder::is_padding(Bytes gap) {
  std::string& known = known_[gap.size()];
  if (as_text(gap) == known) return true;
  if (program_.arch().padding_length(gap) != gap.size()) return false;
  known = as_text(gap);
  return true;
}

std::bitset<PaddingFinder::kMostExtents> PaddingFinder::find(const EntryMap& extents, size_t first,
                                                             size_t count) {
  // A system call takes as long as copying this much.
  constexpr uint64_t kLongestSkip = 3 << 10;
  const auto gap_after = [&](size_t i) {
    return Range{extents[first + i].range.end, extents[first + i + 1].range.begin};
  };
  std::bitset<kMostExtents> padded;
  count = std::min(count, extents.size() - first - 1);
  Range window;
  Bytes contents;
  for (size_t i = 0; i < count; ++i) {
    const Range gap = gap_after(i);
    padded[i] = gap.empty();
    if (gap.empty() || gap.size() > kLongestGap) continue;
    if (gap.end > window.end) {
      Address end = gap.end;
      for (size_t next = i + 1; next < count; ++next) {
        const Range later = gap_after(next);
        if (later.begin - end > kLongestSkip || later.end - gap.begin > buffer_.size()) break;
        if (!later.empty()) end = later.end;
      }
      contents = program_.file().fetch(program_.bytes_at(gap.begin),
                                       std::span(buffer_).first(end - gap.begin));
      window = {gap.begin, gap.begin + contents.size()};
    }
    padded[i] =
        gap.end <= window.end && is_padding(contents.subspan(gap.begin - window.begin, gap.size()));
  }
  return padded;
}

}  // namespace unspool
