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
    kernel_object_or_null,
  };

  int32_t id;
  // A letter for each: `m` a map, `k` its key and `v` its value; `r` memory that is read and `w`
  // memory that is filled, then `s` its size; `p` a number whose value matters; `f` a callback and
  // `c` its context; `x` anything else.
  std::string_view arguments;
  Result result = Result::number;
  // What its callback is given: `m`, `k`, `v` and `c` as above, `n` a number, `o` a kernel object.
  std::string_view callback{};
};

// Throws for a helper that the model does not know.
const Helper& find_helper(int32_t id);

bool takes_callback(int32_t id);

}  // namespace unspool::model
