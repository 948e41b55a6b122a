// The verifier's limits, and what differs between the kernels that we have calibrated against.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace unspool {

constexpr uint32_t kProcessedLimit = 1'000'000;
constexpr uint32_t kPendingBranchLimit = 8192;
constexpr uint32_t kStackLimit = 512;
constexpr uint32_t kStackLimitBelowTailCall = 256;
constexpr uint32_t kCallFrameLimit = 8;
constexpr uint32_t kTailCallLimit = 33;  // enforced while a program runs, not when it is loaded

struct Kernel {
  std::string version;
  uint32_t version_code;           // as LINUX_KERNEL_VERSION gives it
  bool is_between_models = false;  // in which case the rest is not known
  uint32_t frame_alignment;        // of each function's stack, when a chain of calls is added up
  uint32_t smallest_frame;
  bool compares_after_gotos;  // also at the instruction that follows an unconditional jump
  bool iterates_callbacks;    // until their states converge, rather than once
  bool has_open_loops;        // iterators and may_goto
  bool grades_pointers;       // to its own objects, by how far it trusts them
  bool skips_unused_globals;
  bool compares_ranges;  // with each other, and not only with constants
  bool combines_ranges;  // in |, ^ and *, and not only in +, - and &
  bool splits_masks;     // tries both values of a number that is 0 or -1, at & or | with a constant
  bool spills_any_scalar;    // keeps zero, unbounded and partly reloaded scalars on the stack
  bool links_scalars;        // through spills, 32-bit copies and added constants, and when pruning
  bool traces_across_calls;  // rather than making every scalar precise at a call
  uint32_t longest_history;  // jumps and spills, after which a checkpoint is forced
};

// Oldest first.
std::span<const Kernel> known_kernels();

// Accepts "6.1" and "6.1.0-18-amd64". Throws for a version before the first model or after the
// last.
Kernel find_kernel(std::string_view version);

}  // namespace unspool
