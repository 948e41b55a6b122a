// What each instruction does to a path. The files that define these are named for their kind.
#pragma once

#include <map>
#include <set>

#include "verifier/model/answers.h"
#include "verifier/model/path.h"

namespace unspool::model {

// What all the paths through a program share.
struct Machine {
  const Kernel& kernel;
  const BpfObject& object;
  const BpfProgram& program;
  Answers& answers;
  std::map<uint32_t, uint32_t> stack_bytes{};  // by the start of the function
  std::set<uint32_t> called_globals{};
  uint32_t last_id = 0;
  bool in_history = false;  // whether the kernel would note this instruction for tracing back

  // Gives a scalar an id if it needs one, before it is copied.
  void share(Value& value);
  // The link whose offset the instruction at `pc` holds.
  Link link_at(uint32_t pc) const;
  void note_stack_use(const Path& path, size_t frame, int64_t offset);
};

// registers.cpp
void run_arithmetic(Machine& machine, Path& path, const bpf_insn& insn);
// Before an instruction runs. Returns the path on which the mask is zero, if the kernel splits
// here.
std::optional<Path> split_mask(const Machine& machine, Path& path, const bpf_insn& insn);
void load_constant(Machine& machine, Path& path, const bpf_insn* insn);
// The instruction at the tip of a path, with the loader's answer in it if it asks a question.
bpf_insn fetch(Machine& machine, const Path& path);

// Leaves `path` at its next instruction. Returns the path that jumps, if it could go either way.
std::optional<Path> run_branch(Machine& machine, Path& path, const bpf_insn& insn);

// memory.cpp
void run_load(Machine& machine, Path& path, const bpf_insn& insn);
void run_store(Machine& machine, Path& path, const bpf_insn& insn);

// A helper or a global function uses `size` bytes at `pointer`.
enum class Use : uint8_t { reads, fills };
void pass_memory(Machine& machine, Path& path, const Value& pointer, uint64_t size, Use use);

// The stack slot that holds the state of an iterator.
Cell& iterator_at(Machine& machine, Path& path, const Value& pointer, uint64_t size);

// packets.cpp
std::optional<Type> packet_field(bpf_prog_type program, int64_t offset);  // of the context
std::optional<bool> decide_bounds_test(Path& path, const bpf_insn& insn);
void learn_from_bounds_test(Path& path, const bpf_insn& insn, bool jumps);

// calls.cpp
Path enter_program(Machine& machine, const BpfFunction& function);
bool calls_helper(const bpf_insn& insn, bpf_func_id helper);
bool advances_iterator(const BpfImport& function);

// Leaves `path` at its next instruction. Returns the path through a callback or the next turn of an
// iterator, if that is another.
std::optional<Path> run_call(Machine& machine, Path& path, const bpf_insn& insn);

// The instructions that read a packet without a pointer are calls in all but name.
void run_packet_load(Path& path, const bpf_insn& insn);

// From any frame but the first.
void run_return(const Machine& machine, Path& path);

}  // namespace unspool::model
