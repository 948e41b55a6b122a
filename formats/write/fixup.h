// A table is written once, with holes where it refers to code. In a linked file the holes are then
// filled in, and in an object each becomes a relocation.
#pragma once

#include <vector>

#include "base/address.h"

namespace unspool {

struct Fixup {
  enum class Kind : uint8_t {
    absolute,    // target
    relative,    // target - the field's own address
    own_offset,  // target, which is an offset in the same table
    distance,    // target - from
  };
  Kind kind;
  uint8_t size;
  uint64_t field;
  Address target;
  Address from = 0;
};

struct Table {
  std::vector<uint8_t> bytes;
  std::vector<Fixup> fixups;

  // Fills the holes for a table at `address`. Throws if a value does not fit.
  void resolve(Address address, unsigned word_size);
};

// `distance`, checked to fit in a signed field of `size` bytes. Addresses wrap at `word_size`.
uint64_t checked_distance(uint64_t distance, unsigned size, unsigned word_size);

}  // namespace unspool
