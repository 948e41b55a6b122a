#pragma once

#include "emulator/domain/finding.h"
#include "formats/unwind/stack_map.h"

namespace unspool {

// What is the matter with a record of a stack map.
struct RecordProblem {
  enum class Kind : uint8_t {
    // Misplaced:
    function_starts_elsewhere,
    past_function,
    inside_instruction,
    not_after_call,
    // A wrong size:
    frame_size,
    // A wrong root:
    conflicting_roots,
    unfit_register,
    in_frame_register,
    in_scratch_register,
    scratch_base,
    base_outside_frame,
    outside_frame,
    in_callee_frame,
    among_arguments,
    below_frame,
    above_frame,
    overlaps_save,
    misaligned,
    // Unproven:
    unreached,
    unknown_sp,
    unknown_convention,
    unknown_extent,
  };

  Kind kind;
  std::optional<MapValue> root{};
  Register saved = kNoRegister;  // that the root overlaps; kPc for the return address
  uint16_t convention = 0;
  uint64_t stated_size = 0;              // as in MapRecord
  std::optional<int64_t> actual_size{};  // nothing for a frame of dynamic size

  Cause cause() const {
    if (kind < Kind::frame_size) return Cause::misplaced_record;
    if (kind == Kind::frame_size) return Cause::wrong_frame_size;
    return kind < Kind::unreached ? Cause::wrong_root : Cause::unproven_record;
  }
};

}  // namespace unspool
