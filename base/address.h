#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <functional>
#include <iterator>
#include <ranges>
#include <span>

namespace unspool {

// A link-time virtual address, without a Thumb bit.
using Address = uint64_t;

// Which of its instruction sets a processor is decoding. Only arm has a second one, Thumb.
enum class Mode : uint8_t { standard, alternate };

// Where code is, and in which instruction set.
struct CodeAddress {
  Address address = 0;
  Mode mode = Mode::standard;

  auto operator<=>(const CodeAddress&) const = default;
};

// [begin, end)
struct Range {
  Address begin = 0;
  Address end = 0;

  uint64_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }
  bool contains(Address address) const { return begin <= address && address < end; }
  Range clipped_to(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  auto operator<=>(const Range&) const = default;
};

constexpr Range kEveryAddress{0, ~Address{0}};

// The first of `items` whose `range` ends after `address`. Ranges are sorted and disjoint.
template <class Items>
auto first_ending_after(Items& items, Address address) {
  return std::ranges::partition_point(items,
                                      [&](const auto& item) { return item.range.end <= address; });
}

// Whether one of `ranges`, which are sorted and disjoint, holds `address`.
inline bool holds(std::span<const Range> ranges, Address address) {
  const auto next = std::ranges::upper_bound(ranges, address, {}, &Range::end);
  return next != ranges.end() && next->contains(address);
}

// The one of `items` whose `range` holds `address`, or null. Ranges are sorted and disjoint.
template <std::ranges::borrowed_range Items>
auto* find_containing(Items&& items, Address address) {
  const auto found = first_ending_after(items, address);
  return found != std::end(items) && found->range.begin <= address ? &*found : nullptr;
}

}  // namespace unspool
