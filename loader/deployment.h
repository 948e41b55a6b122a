// The eBPF unwinder, and the data that a loader puts into its maps, real or simulated.
#pragma once

#include "compiler/sidecar.h"
#include "formats/bpf/bpf_object.h"
#include "loader/c/maps.h"
#include "loader/process_record.h"

namespace unspool {

// The objects that are built into this program.
File unwinder_object_file();
File starter_object_file();

// The unwinder, configured for an arena that holds `arena_limit` bytes.
BpfObject unwinder_object(uint64_t arena_limit);

constexpr uint64_t kMaxArenaLimit = UWT_MAX_ARENA_LIMIT;

// The room that a sidecar takes, and that with one process's mappings of it.
uint64_t arena_bytes_of_table(const Sidecar& sidecar);
uint64_t arena_bytes_for(const Sidecar& sidecar);

// As uwt_map_table().
std::vector<uwt_mapping> mappings_of(const Sidecar& sidecar, uint32_t offset, uint64_t bias,
                                     Range mapped = kEveryAddress);

}  // namespace unspool
