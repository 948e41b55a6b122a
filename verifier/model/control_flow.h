// What can be told about a program from its jumps and calls alone.
#pragma once

#include <map>

#include "formats/bpf/bpf_object.h"
#include "verifier/model/kernel.h"

namespace unspool::model {

// The head of a loop that is explored until its states converge, rather than turn by turn.
enum class Head : uint8_t { none, callback, iterator, may_goto };

struct Landmark {
  bool compares_states = false;
  bool joins = false;  // it can be reached from elsewhere than the instruction before it
  Head head = Head::none;
};

// One for each instruction. Throws if control can leave a function other than by a call or an exit.
std::vector<Landmark> find_landmarks(const Kernel& kernel, const BpfProgram& program);

// Where a jump goes when it is taken.
std::optional<uint32_t> jump_target(const BpfProgram& program, uint32_t pc);

// The instructions that share a cycle with the one at `pc`, in order.
std::vector<uint32_t> loop_around(const BpfProgram& program, uint32_t pc);

// The worst that any chain of calls from a function comes to.
struct CallChains {
  uint32_t frames = 0;
  uint32_t stack_bytes = 0;
  std::optional<uint32_t> bytes_below_tail_call{};  // in the callers of a function that makes one
};

// `stack_bytes` has what each function uses, by its start.
CallChains measure_call_chains(const Kernel& kernel, const BpfProgram& program,
                               const std::map<uint32_t, uint32_t>& stack_bytes);

}  // namespace unspool::model
