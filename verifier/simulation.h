// The eBPF unwinder in our interpreter, with a stand-in for the kernel around it.
#pragma once

#include "loader/deployment.h"
#include "verifier/interpreter.h"

namespace unspool {

// A process that has one table mapped at its link-time addresses. Threads can share it.
struct SimulatedProcess {
  explicit SimulatedProcess(const Sidecar& sidecar);

  std::vector<uint8_t> arena;
  BpfObject object;
  uwt_process record;
};

class Simulation {
 public:
  using ReadMemory = FunctionRef<bool(uint64_t address, std::span<uint8_t> buffer)>;

  explicit Simulation(const SimulatedProcess& process);

  // What a change of mappings does: makes the rule cache cold.
  void start_generation() { ++record_.generation; }

  // Runs the program once, for a thread that has these registers and this memory.
  const uwt_stack& sample(const uwt_registers& regs, ReadMemory read);

  const Interpreter& interpreter() const { return interpreter_; }

 private:
  uint64_t run_helper(int32_t helper, Interpreter::Arguments arguments);

  Interpreter interpreter_;
  uwt_process record_;
  std::unique_ptr<uwt_workspace> workspace_ = std::make_unique<uwt_workspace>();
  std::array<uint8_t, sizeof(uint64_t) * UWT_MAX_KERNEL_REGISTERS> kernel_registers_{};
  std::vector<uint64_t> map_values_;
  ReadMemory read_;
  uwt_stack output_{};
};

}  // namespace unspool
