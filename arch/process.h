// What a walk must know of each architecture's threads and of Go's runtime, as data.
#pragma once

#include "arch/arch.h"

namespace unspool {

// Code with which the C library, or Go, starts a thread. It ends with the system call.
struct CloneCall {
  std::string_view code;
  std::string_view new_stack{};  // the register that holds it; clone3() passes it in memory
};

struct ProcessAbi {
  std::string_view system_call_result;
  std::vector<CloneCall> clone_calls;
  bool go_keeps_frame_pointer = false;
};

const ProcessAbi& process_abi(const Arch& arch);

}  // namespace unspool
