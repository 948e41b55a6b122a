// Whether the kernel's verifier would run out of budget on a program. This follows the paths that
// it follows, for a privileged loader. It does not judge memory safety.
#pragma once

#include "formats/bpf/bpf_object.h"
#include "verifier/model/kernel.h"

namespace unspool {

enum class Limit : uint8_t { processed, branches, stack, frames, tail_call_stack, loop };
std::string_view name_of(Limit limit);

// Where processed instructions go.
struct Spender {
  std::string function;
  uint32_t processed;
  std::string loop;  // where its hottest loop is, or empty
  uint32_t loop_processed;
};

struct LoadEstimate {
  enum class Verdict : uint8_t { fits, too_close, refused, cannot_follow };

  Verdict verdict = Verdict::fits;
  std::optional<Limit> limit{};  // the one that it passes, or is too close to
  std::string reason{};          // for any verdict but `fits`

  // Up to where the verifier stops.
  uint32_t processed = 0;
  uint32_t pending_branches = 0;
  uint32_t stack_bytes = 0;
  uint32_t call_frames = 0;
  uint32_t tail_call_sites = 0;
  std::vector<Spender> spenders{};  // the most costly first
};

// Gives the worst over the possible answers to what the program asks of the kernel. For a kernel
// between two models, it is too close to call unless they agree. It cannot follow a program for
// more than `patience` instructions, if that is below the limit.
LoadEstimate estimate_load(const Kernel& kernel, const BpfObject& object, const BpfProgram& program,
                           uint32_t patience = UINT32_MAX);

}  // namespace unspool
