#pragma once

#include <cstdint>

namespace unspool {

// What a look at one function alone shows.
enum class Soundness : uint8_t {
  may_need_repair,
  unproven,  // and repair would leave it as it is
  proved,
};

}  // namespace unspool
