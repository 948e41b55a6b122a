// SFrame is made last, from the rows that a patched file is read to have.
#pragma once

#include "formats/entry_map.h"
#include "formats/write/fixup.h"
#include "patcher/patch.h"

namespace unspool {

// For the code in `scope`, but for the sorted ranges whose rows are `wrong`.
Table make_sframe(const Arch& arch, const EntryMap& in_force, std::span<const Range> scope,
                  std::span<const Range> wrong, bool is_linked, SframeCounts& counts);

}  // namespace unspool
