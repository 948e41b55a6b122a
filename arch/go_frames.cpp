#include "arch/go_frames.h"

namespace unspool {

GoFrames go_frames_of(const Arch& arch) {
  if (&arch == &x86_64_arch()) return {.has_frame_pointer = true};
  if (&arch == &aarch64_arch()) {
    return {.has_frame_pointer = true,
            .copies_link = "\xe3\x03\x1e\xaa",  // mov x3, x30
            .holder = "x3",
            .injected_bytes = 16};
  }
  if (&arch == &arm_arch()) {
    return {.copies_link = "\x0e\x30\xa0\xe1",  // mov r3, lr
            .holder = "r3",
            .injected_bytes = 4};
  }
  // There the call for more stack links through t0.
  if (&arch == &riscv64_arch()) return {.injected_bytes = 8};
  return {};
}

}  // namespace unspool
