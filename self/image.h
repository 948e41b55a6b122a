// What a loaded module's own headers say.
#pragma once

#include <dlfcn.h>

#include "base/address.h"
#include "self/memory.h"

namespace unspool::self {

struct BuildId {
  std::array<uint8_t, 32> bytes{};  // the start of one that is longer
  uint8_t size = 0;

  Bytes view() const { return {bytes.data(), size}; }
  bool operator==(const BuildId&) const = default;
};

// Addresses are link-time ones, so this holds wherever the module is loaded.
struct Image {
  Address header = 0;
  Range code;   // from the first executable segment to the last
  Range index;  // .eh_frame_hdr, or .ARM.exidx
  std::array<Range, 6> readable{};
  BuildId id;
  Address id_end = 0;
  // Only of a module that the program started with, which can never be unloaded.
  std::optional<uintptr_t> fixed_bias;

  // Nothing if it has gone.
  static std::optional<Image> read(const dl_find_object& object);

  uintptr_t bias_in(const dl_find_object& object) const {
    return fixed_bias.value_or(address_of(object.dlfo_map_start) - header);
  }
  bool operator==(const Image&) const = default;
};

// The loader's answer for an address, unless it has none or the module is being closed.
bool find_object(uintptr_t address, dl_find_object& object);

// The module's file, with links followed. False if it has gone, or if `path` is too short.
bool find_path(const dl_find_object& object, std::span<char> path);

}  // namespace unspool::self
