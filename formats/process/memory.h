#pragma once

#include <optional>

#include "base/address.h"
#include "base/bytes.h"

namespace unspool {

// What is known of a process's memory: a sample's copy of the stack, or a core.
struct Memory {
  struct Region {
    Range range;
    Bytes bytes;  // what was kept, from the start of the range
    bool executable = false;
  };

  std::span<const Region> regions;  // sorted and disjoint
  bool is_whole = false;            // the process had nothing outside them

  // From `address` to the end of what its region kept.
  Bytes bytes_at(Address address) const {
    const Region* region = find_containing(regions, address);
    if (region == nullptr || address - region->range.begin >= region->bytes.size()) return {};
    return region->bytes.subspan(address - region->range.begin);
  }

  std::optional<uint64_t> read(Address address, unsigned size) const {
    const Bytes bytes = bytes_at(address);
    if (bytes.size() < size) return std::nullopt;
    return ByteReader(bytes).sized(size);
  }

  // Empty unless it was kept.
  std::string_view string_at(Address address) const {
    constexpr size_t kLongestString = 4096;
    const std::string_view rest = as_text(bytes_at(address)).substr(0, kLongestString);
    return rest.substr(0, rest.find('\0'));
  }

  // Whether the process itself would have faulted on `address`.
  bool is_wild(Address address) const {
    constexpr Address kNullPage = 4096;
    return address < kNullPage || (is_whole && find_containing(regions, address) == nullptr);
  }
};

}  // namespace unspool
