// LLVM's readers of DWARF were written for what compilers emit, and some damage makes them read
// outside their data. Each of these says whether one part is safe to give them.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFUnit.h>

#include "base/bytes.h"

namespace unspool {

bool is_sound_line_header(Bytes section, uint64_t offset);

// Of a package of .dwo files.
bool is_sound_unit_index(Bytes section);

// The first entry describes the unit. `unit` may be null.
bool has_sound_first_entry(llvm::DWARFUnit* unit);
bool has_sound_entries(llvm::DWARFUnit& unit);

}  // namespace unspool
