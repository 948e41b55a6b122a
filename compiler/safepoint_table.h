// Between a stack map and the sections of a sidecar, in both directions.
#pragma once

#include "compiler/sidecar.h"
#include "formats/unwind/stack_map.h"

namespace unspool {

// By kind. All are empty for a map without records.
using SafepointSections = std::array<std::vector<uint8_t>, UWT_SECTION_KINDS>;
SafepointSections encode_safepoints(const Arch& arch, const StackMap& map);

// Throws if the sidecar is damaged, or the stack map that it was made from was.
StackMap decode_safepoints(const Sidecar& sidecar);

// The fields of a record that are in UWT_RECORD_DETAILS, in their order there.
using RecordDetails = std::array<uint64_t, 6>;
inline RecordDetails details_of(const MapRecord& record) {
  return {record.function, record.id,        record.frame_size,
          record.values,   record.live_outs, record.convention};
}

size_t safepoint_count(const Sidecar& sidecar);  // of records, plain ones included
size_t safepoint_bytes(const Sidecar& sidecar);

}  // namespace unspool
