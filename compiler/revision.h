#pragma once

#include <cstdint>

namespace unspool {

// A hash, taken at build time, of the sources and decoders that tables and repairs depend on. It
// is part of every name in a store, so that no build is served what a different one made.
uint64_t compiler_revision();

}  // namespace unspool
