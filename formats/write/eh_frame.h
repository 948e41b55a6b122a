// What an edited .eh_frame needs in a linked file: a new address, and an index.
#pragma once

#include "formats/write/cfi_section.h"

namespace unspool {

// Corrects each pointer that counts from its own place, for a section that moves to `address`.
// `source` is what `old` was read from.
void move_eh_frame(const CfiSource& source, const OldCfi& old, Address address, EditedCfi& edited);

// The FDEs that an unwinder's binary search should find, by address: the new ones, and those of
// `entries` that remain. Of two that start together, the later is in force.
std::vector<EditedCfi::Added> index_of(std::span<const Entry> entries, const EditedCfi& edited);

uint64_t size_of_eh_frame_hdr(size_t fde_count);
std::vector<uint8_t> make_eh_frame_hdr(std::span<const EditedCfi::Added> index, Address address,
                                       Address eh_frame, unsigned word_size);

// Gives an FDE no length, where it stands in `section`.
void empty_fde(const CfiRecord& fde, unsigned word_size, std::span<uint8_t> section);

}  // namespace unspool
