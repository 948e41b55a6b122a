// What each instruction does to a path. The files that define these are named for their kind.
#pragma once

#include <map>
#include <set>

#include "formats/bpf/bpf_object.h"
#include "verifier/model/path.h"

namespace unspool::model {

// What all the paths through a program share.
struct Machine {
  const Kernel& kernel;
  const BpfObject& object;
  const BpfProgram& program;
  std::map<uint32_t, uint32_t> stack_bytes{};  // by the start of the function
  std::set<uint32_t> called_globals{};
  uint32_t last_id = 0;
  bool in_history = false;  // whether the kernel would note this instruction for tracing back

  // Gives a scalar an id if it needs one, before it is copied.
  void share(Value& value);
  void note_stack_use(const Path& path, size_t frame, int64_t offset);
};

// registers.cpp
void run_arithmetic(Machine& machine, Path& path, const bpf_insn& insn);
// Before an instruction runs. Returns the path on which the mask is zero, if the kernel splits
// here.
std::optional<Path> split_mask(const Kernel& kernel, Path& path, const bpf_insn& insn);
void load_constant(const Machine& machine, Path& path, const bpf_insn* insn);

// Leaves `path` at its next instruction. Returns the path that jumps, if it could go either way.
std::optional<Path> run_branch(Machine& machine, Path& path, const bpf_insn& insn);

// memory.cpp
void run_load(Machine& machine, Path& path, const bpf_insn& insn);
void run_store(Machine& machine, Path& path, const bpf_insn& insn);

// A helper or a global function uses `size` bytes at `pointer`.
enum class Use : uint8_t { reads, fills };
void pass_memory(Machine& machine, Path& path, const Value& pointer, uint64_t size, Use use);

// calls.cpp
Path enter_program(Machine& machine, const BpfFunction& function);
bool calls_helper(const bpf_insn& insn, bpf_func_id helper);

// Leaves `path` at its next instruction. Returns the path through a callback, if that is another.
std::optional<Path> run_call(Machine& machine, Path& path, const bpf_insn& insn);

// From any frame but the first.
void run_return(const Machine& machine, Path& path);

}  // namespace unspool::model
