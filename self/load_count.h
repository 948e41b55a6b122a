// How many modules the dynamic linker has loaded. While that stands still, no module can have
// taken another's address.
#pragma once

#include <cstdint>
#include <optional>

namespace unspool::self {

// Takes no lock and makes no system call. Nothing before constructors have run, in a static
// program, or with a glibc that keeps the count elsewhere.
std::optional<uint64_t> load_count();

}  // namespace unspool::self
