// What another profiler would make of a binary.
#pragma once

#include "formats/elf/binary.h"
#include "verifier/peers.h"

namespace unspool {

struct LostFunction {
  Address address;   // of the first row that the profiler cannot follow
  std::string name;  // empty without a symbol
  std::string reason;
};

struct PeerBudget {
  std::string refusal;  // why it cannot use the binary at all, or empty

  // Unknown for Go, whose rows each profiler makes in a way of its own.
  std::optional<uint64_t> table_bytes{};
  std::optional<uint64_t> map_bytes{};  // with the room that the map has to spare

  bool lacks_rows = false;
  uint64_t unsupported_rows = 0;
  std::vector<LostFunction> lost{};  // by address
};

PeerBudget peer_budget_for(const Peer& peer, const Binary& binary);

}  // namespace unspool
