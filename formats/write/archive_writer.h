#pragma once

#include <vector>

#include "base/bytes.h"

namespace unspool {

struct NewMember {
  Bytes old;  // a part of the archive
  std::vector<uint8_t> contents;
};

// The archive with other contents for some members, which are in order, and define the same symbols
// as before. Everything else stays as it was, but for the offsets in the index.
std::vector<uint8_t> replace_members(Bytes archive, std::span<const NewMember> members);

}  // namespace unspool
