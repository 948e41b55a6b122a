// LLVM's stack maps, version 3: where the GC roots and other live values are at chosen addresses.
#pragma once

#include "base/interner.h"
#include "formats/program.h"

namespace unspool {

struct MapValue {
  // Sidecars store these numbers.
  enum class Kind : uint32_t {  // NOLINT(performance-enum-size): leaves no padding to hash
    in_register,
    sum,        // register + number: the address of an alloca
    in_memory,  // at register + number
    constant,
  };
  Kind kind;
  uint16_t dwarf;  // the register
  uint16_t size;
  int64_t number;

  auto operator<=>(const MapValue&) const = default;
};

// `derived` points into, or near, the object that `base` points to. They are often the same.
struct MapRoot {
  MapValue base;
  MapValue derived;
};

struct MapRecord {
  static constexpr uint64_t kDynamicFrame = ~uint64_t{0};

  Address address;  // of a statepoint, the return address
  Address function;
  uint64_t id;
  uint64_t frame_size;  // without a return address that a call pushes
  uint32_t roots;       // in StackMap::root_sets
  uint32_t values;  // in StackMap::lists: a statepoint's deopt values, or all of a plain record's
  uint32_t live_outs;   // in StackMap::lists: the registers in use after a patchpoint
  uint16_t convention;  // of a statepoint's call, as LLVM numbers them
  bool is_statepoint;

  // "ccc" and "fastcc". Others, such as "preserve_mostcc", may keep more registers.
  bool keeps_c_registers() const { return convention == 0 || convention == 8; }
  auto operator<=>(const MapRecord&) const = default;
};

struct StackMap {
  std::vector<MapRecord> records;  // by address, with statepoints first at each
  Interner<MapRoot> root_sets;
  Interner<MapValue> lists;
};

// Every object's records, relocated. Throws if any is damaged: a collector cannot use only some.
StackMap read_stack_map(const Program& program);

// As the command line writes a location, or a decimal constant.
std::string to_string(const Arch& arch, const MapValue& value);

}  // namespace unspool
