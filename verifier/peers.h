// Other eBPF profilers, described as data: which rows they can follow, and how they store them.
#pragma once

#include "arch/arch.h"

namespace unspool {

struct Offsets {
  int64_t min = INT32_MIN;
  int64_t max = INT32_MAX;
  int64_t multiple_of = 1;

  bool contains(int64_t offset) const {
    return min <= offset && offset <= max && offset % multiple_of == 0;
  }
};

// A family of locations. An empty list of bases stands for the CFA.
struct Form {
  Location::Kind kind;
  std::vector<std::string_view> bases;
  Offsets offsets{};
  Offsets addends{0, 0};
};

struct ArchRules {
  std::string_view arch;
  std::vector<Form> cfa;
  std::vector<Form> return_address;
  std::vector<Form> frame_pointer;  // besides an unchanged one
};

struct Peer {
  std::string_view name;
  std::string_view version;  // the project and the commit that this was read from
  std::vector<ArchRules> archs;
  std::vector<Source> sources;
  bool follows_signals;
  uint32_t max_frames;

  // A binary's rows fill one array map, whose elements the kernel pads to 8 bytes.
  uint32_t row_bytes;
  uint32_t max_rows;
  uint32_t smallest_capacity;  // if not zero, capacities are powers of two from this one up
  uint32_t ignored_gap;        // a longer gap between functions takes a row
  uint32_t paired_distance;    // a push or a pop of at most this length shares the row before it
};

std::span<const Peer> peers();

}  // namespace unspool
