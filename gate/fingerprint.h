// How a fault is known again in another build. Baselines store these, so they hold no address.
#pragma once

#include "report/check/checked_file.h"

namespace unspool {

// It knows the function by its symbol, and so survives edits to the rest of it. A function that
// has no symbol is known by its code.
uint64_t fingerprint_of(const Arch& arch, const Diagnosis& diagnosis,
                        const Explanation& explanation);

// It knows any function by its code, and so survives stripping.
uint64_t code_fingerprint_of(const Arch& arch, const Fault& fault, const Explanation& explanation,
                             uint64_t code_hash);

}  // namespace unspool
