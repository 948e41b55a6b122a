// What the kernel's helper functions take and return, as far as it changes the verifier's paths.
#pragma once

#include <cstdint>
#include <string_view>

namespace unspool::model {

struct Helper {
  enum class Result : uint8_t {
    number,
    length,  // an error, or at most the size that was passed
    map_value,
    memory,  // of the size that was passed, or null
    kernel_object,
  };

  int32_t id;
  // A letter for each: `m` a map, `k` its key and `v` its value; `r` memory that is read and `w`
  // memory that is filled, then `s` its size; `p` a number whose value matters; `x` anything else.
  std::string_view arguments;
  Result result = Result::number;
};

// Throws for a helper that the model does not know.
const Helper& find_helper(int32_t id);

}  // namespace unspool::model
