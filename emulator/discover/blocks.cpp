// Code inside a function that nothing visibly enters: a handler whose address was pushed, the block
// that Go's runtime resumes at, a barrier after a return, or plain dead code.
//
// Its stated row gives the state. That is no proof by itself, so the row needs a witness. The best
// is that the block returns, or goes back into its function, with the stack in order: then no other
// row could be right. A block that does neither is believed only under a row that has been checked
// elsewhere in the same function. Anything else stays unreached.
#include "emulator/discover/blocks.h"

namespace unspool {
namespace {

bool overlaps(std::span<const Range> sorted, Range range) {
  const auto next = std::ranges::upper_bound(sorted, range.begin, {}, &Range::end);
  return next != sorted.end() && next->begin < range.end;
}

bool is_checked_elsewhere(StatedRows& rows, Range function, Address address,
                          std::span<const Range> known) {
  const RangedRow* own = rows.at(address);
  if (own == nullptr) return false;
  if (overlaps(known, own->range)) return true;
  for (const RangedRow* other = rows.at(function.begin); other != nullptr;
       other = other->range.end < function.end ? rows.at(other->range.end) : nullptr) {
    if (other->row == own->row && overlaps(known, other->range)) return true;
  }
  return false;
}

}  // namespace

std::vector<Function> search_hole(const Image& image, FunctionAnalyser& analyser, Range hole,
                                  Mode mode, std::span<const Range> known) {
  constexpr int64_t kSpareWork = 1 << 13;  // these count instructions
  constexpr int64_t kWorkPerByte = 4;
  int64_t budget = kSpareWork + kWorkPerByte * static_cast<int64_t>(hole.size());
  std::vector<Function> blocks;
  std::vector<Range> covered;
  for (std::vector<Range> rest{hole}; !rest.empty() && budget > 0;
       rest = image.holes_in(hole, covered)) {
    const Address start = rest[0].begin;
    const Region region = image.region_at(start);
    if (!region.is_exact() || !overlaps(known, region.range)) break;
    Function block =
        analyser.analyse({.start = {start, mode}, .basis = Root::Basis::block, .known = known});
    budget -= static_cast<int64_t>(block.work);
    if (!block.is_plausible) break;
    if (!block.returns && !is_checked_elsewhere(analyser.rows(), region.range, start, known)) break;
    covered.insert(covered.end(), block.reached.begin(), block.reached.end());
    covered.insert(covered.end(), block.data.begin(), block.data.end());
    image.join_ranges(covered);
    blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace unspool
