// What the code does at the addresses of one function's stack-map records.
#pragma once

#include <set>

#include "emulator/flow/fixed_point.h"
#include "formats/unwind/stack_map.h"

namespace unspool {

struct RecordSite {
  enum class Position : uint8_t {
    unreached,
    inside_instruction,
    between_instructions,
    after_call,  // or after the nops that stand in for one, until a runtime patches it in
  };
  Position position = Position::unreached;
  std::optional<State> state{};  // before a statepoint's call, or at a plain record
  int64_t pushed = 0;            // bytes of arguments that were pushed for the call
};

// The CFA, or an address that was aligned down from it, as what others are offsets from.
struct FrameBase {
  std::optional<int64_t> highest;  // that its own offset from the CFA can be
  std::set<int64_t> sp_offsets;    // each offset from it that SP has somewhere
};

struct FunctionSites {
  std::vector<RecordSite> sites;        // one for each record
  std::map<uint64_t, FrameBase> bases;  // by base_key()
  std::set<Address> bare_calls;         // the return addresses that have no record
  bool pushes_arguments = false;
};

inline uint64_t base_key(Value address) { return address.with_offset(0).sort_key(); }

// Whether the slot holds a value of the caller's, and is no mere copy of one higher up.
bool is_save_slot(const State& state, Value address);

// `function` has been analysed, and `records` are in order of address.
FunctionSites find_sites(const Arch& arch, FixedPoint& function,
                         std::span<const MapRecord> records);

}  // namespace unspool
