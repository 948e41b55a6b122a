// Maps of disjoint ranges, keyed by their ends.
#pragma once

#include <map>

#include "base/address.h"

namespace unspool {

// Takes `hole` out, trimming or splitting what it covers, as munmap does.
template <class Item>
void carve(std::map<Address, Item>& items, Range hole, auto range_of, auto part_of) {
  while (!hole.empty()) {
    const auto next = items.upper_bound(hole.begin);
    if (next == items.end() || range_of(next->second).begin >= hole.end) return;
    const Item whole = items.extract(next).mapped();
    for (const Range rest :
         {Range{range_of(whole).begin, hole.begin}, {hole.end, range_of(whole).end}}) {
      if (!rest.empty()) items[rest.end] = part_of(whole, rest);
    }
  }
}

}  // namespace unspool
