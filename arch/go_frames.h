// What Go's tables leave unsaid about its frames, on each architecture.
#pragma once

#include "arch/arch.h"

namespace unspool {

struct GoFrames {
  // Go keeps no register for a caller, but for a frame pointer where it has one.
  bool has_frame_pointer = false;

  // A prologue that needs more stack calls for it before it has saved the link register. If that
  // call overwrites the register, this instruction comes just before it, and copies it to `holder`.
  std::string_view copies_link{};
  std::string_view holder{};

  // A signal handler can make it seem that the interrupted instruction called a function. It then
  // moves SP down by this much, and leaves the link register there.
  unsigned injected_bytes = 0;
};

GoFrames go_frames_of(const Arch& arch);

}  // namespace unspool
