#pragma once

#include <functional>
#include <string_view>

namespace unspool {

// Takes a report piece by piece, where the whole could be too large to keep.
using Sink = std::function<void(std::string_view)>;

}  // namespace unspool
