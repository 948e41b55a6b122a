#include "walker/step/new_thread.h"

#include "arch/process.h"

namespace unspool {

bool is_new_thread(const ThreadState& thread, Bytes code_before) {
  // Between the system call and the child's own code are a test of the result and two branches.
  constexpr size_t kLongestTest = 12;
  const Arch& arch = *thread.arch;
  const ProcessAbi& abi = process_abi(arch);
  const auto holds = [&](std::string_view name, uint64_t value) {
    const Register reg = arch.find_register(name).value_or(kNoRegister);
    return thread.known.contains(reg) && thread.values[reg] == value;
  };
  return std::ranges::any_of(abi.clone_calls, [&](const CloneCall& call) {
    const Bytes recent =
        code_before.last(std::min(code_before.size(), call.code.size() + kLongestTest));
    // The child of fork() also gets zero, but keeps its parent's stack.
    return as_text(recent).contains(call.code) && holds(abi.system_call_result, 0) &&
           (call.new_stack.empty() || holds(call.new_stack, thread.values[kSp]));
  });
}

}  // namespace unspool
