// Runs eBPF bytecode, and counts what it executes.
#pragma once

#include <array>
#include <functional>

#include "formats/bpf/bpf_object.h"

namespace unspool {

class Interpreter {
 public:
  using Arguments = std::span<const uint64_t, 5>;

  // Stands in for the kernel: runs the helper with this number. bpf_loop is built in.
  using Helpers = std::function<uint64_t(int32_t helper, Arguments)>;

  Interpreter(const BpfProgram& program, Helpers helpers);

  // Lets the program use `memory`, and returns its address there. Any other access throws.
  uint64_t expose(std::span<uint8_t> memory);
  uint64_t expose_read_only(Bytes memory);

  // Where the one value of a map of global variables is.
  void set_global_data(uint32_t map, uint64_t address);

  std::span<uint8_t> writable(uint64_t address, uint64_t size) const;
  Bytes readable(uint64_t address, uint64_t size) const;

  uint64_t run(uint64_t context);

  // Since the last run began.
  uint64_t executed() const { return executed_; }
  uint64_t helper_calls() const { return helper_calls_; }
  // The cost of each, with that of any loops inside it.
  const std::vector<uint32_t>& loop_iterations() const { return iterations_; }

 private:
  using Registers = std::array<uint64_t, 16>;
  struct Region {
    uint8_t* bytes;
    uint64_t size;
    uint64_t writable_size;
  };
  static constexpr unsigned kFrameSize = 512;
  static constexpr unsigned kMaxCallDepth = 8;

  uint64_t call(uint64_t start, Arguments arguments, unsigned depth);
  [[gnu::noinline]] uint64_t call_helper(int32_t helper, Arguments arguments, unsigned depth);
  uint64_t wide_constant(const bpf_insn* insn) const;

  const BpfProgram& program_;
  Helpers helpers_;
  std::vector<Region> regions_{{}};
  std::vector<uint64_t> global_data_;
  std::vector<uint8_t> stack_;
  uint64_t stack_address_;
  uint64_t executed_ = 0;
  uint64_t helper_calls_ = 0;
  std::vector<uint32_t> iterations_;
  bool is_in_loop_ = false;
};

}  // namespace unspool
